"""A second commit at once, so that Python and PostgreSQL work at the same time under load.

The database sees it as another worker with our id: row locks order the two where they meet.
"""

import threading
from collections.abc import Callable
from dataclasses import replace

from queuety.engine.inputs import Succeeded
from queuety.store.database import Database
from queuety.turn.names import run_of
from queuety.worker.commit import Agenda, Commit, Report
from queuety.worker.survey import Survey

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
        agenda = whole.agenda
        if self.commit or len(agenda.reports) < 2 * _WORTH_SPLITTING:
            return
        if not self.database.dialect.has_row_locks:
            return
        ours: list[Report] = []
        rest: list[Report] = []
        for each in agenda.reports:
            plain = type(each.result) is Succeeded and each.job not in agenda.notes
            (ours if plain and run_of(each.task)[-1] < "8" else rest).append(
                each
            )  # ids end at random
        if min(len(ours), len(rest)) < _WORTH_SPLITTING:
            return
        ids = {run_of(each.task) for each in ours}
        cache = {id: run for id in ids if (run := whole.cache.pop(id, None))}
        survey = Survey(heads=dict(whole.survey.heads), family=whole.survey.family)
        room = whole.room // 2
        agenda.reports, whole.room, whole.empty_handed = rest, whole.room - room, False
        self.commit = replace(whole, cache=cache, agenda=Agenda(ours), survey=survey, room=room)
        threading.Thread(target=self._run, args=(self.commit, whole), name="queuety-commit").start()

    def collect(self, agenda: Agenda) -> Commit:
        """Call it once the commit has ended. If it failed, its results go back on the agenda."""
        commit, error = self.commit, self._error
        self.commit = self._error = None
        assert commit is not None
        if error:
            agenda.reports += commit.agenda.reports
            raise error
        return commit

    def _run(self, commit: Commit, first: Commit) -> None:
        first.decided.wait(0.1)  # in step, both would want Python at once, and then the database
        try:
            self.database.write(commit)
        except BaseException as error:
            self._error = error
        self._ended(self)
