"""A second commit at once, so that Python and PostgreSQL work at the same time under load.

It runs on its own thread and connection. Where both commits touch a run, its row lock orders them.
"""

import threading
from collections.abc import Callable
from dataclasses import replace

from queuety.records.inputs import Succeeded
from queuety.records.row_ids import run_of
from queuety.store.database import Database
from queuety.worker.commit import Commit, PendingWrites, Release
from queuety.worker.poll import PollResult

_WORTH_SPLITTING = 100  # results in each half


class Overlap:
    def __init__(self, database: Database, ended: Callable[[object], None]) -> None:
        self.database, self._ended = database, ended
        self.commit: Commit | None = None  # the one that is under way
        self._error: BaseException | None = None

    @property
    def room_taken(self) -> int:
        return self.commit.room if self.commit else 0

    def share(self, whole: Commit) -> None:
        """Take about half of a large commit's results and room, and start on them."""
        pending = whole.pending
        if self.commit or len(pending.releases) < 2 * _WORTH_SPLITTING:
            return
        if not self.database.dialect.has_row_locks:
            return
        ours: list[Release] = []
        rest: list[Release] = []
        for each in pending.releases:
            can_move = type(each.result) is Succeeded and each.job not in pending.notes
            # A run's id ends in a random hex digit, so this halves the runs and splits none.
            (ours if can_move and run_of(each.task)[-1] < "8" else rest).append(each)
        if min(len(ours), len(rest)) < _WORTH_SPLITTING:
            return
        ids = {run_of(each.task) for each in ours}
        cache = {id: run for id in ids if (run := whole.cache.pop(id, None))}
        polled = PollResult(ready=dict(whole.polled.ready), family=whole.polled.family)
        room = whole.room // 2
        pending.releases, whole.room, whole.holds_nothing = rest, whole.room - room, False
        self.commit = replace(
            whole, cache=cache, pending=PendingWrites(ours), polled=polled, room=room
        )
        threading.Thread(target=self._run, args=(self.commit, whole), name="queuety-commit").start()

    def collect(self, pending: PendingWrites) -> Commit:
        """Call it once the commit has ended. If it failed, its results return to `pending`."""
        commit, error = self.commit, self._error
        self.commit = self._error = None
        assert commit is not None
        if error:
            pending.releases += commit.pending.releases
            raise error
        return commit

    def _run(self, commit: Commit, first: Commit) -> None:
        # Wait until the first commit starts writing, so that our Python work overlaps its SQL.
        first.decided.wait(0.1)
        try:
            self.database.write(commit)
        except BaseException as error:
            self._error = error
        self._ended(self)
