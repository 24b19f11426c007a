"""A timeline of format 0001, as seen from the entry that a replay of it has reached."""

from collections import defaultdict
from collections.abc import Iterable

from queuety.definitions.steps import Step
from queuety.engine.frame import Failure
from queuety.engine.run import Run
from queuety.records import entries, ids
from queuety.records.entries import Entry
from queuety.records.inputs import Forked, Restored, Retry, Rewound, Succeeded
from queuety.values import JsonObject


class OldHistory:
    run: Run  # the one that is being replayed

    def __init__(self, timeline: Iterable[Entry], until: int) -> None:
        self.timeline = {entry.id: entry for entry in timeline}
        self.past = self.leading_to(until)
        ends = (it for it in self.past if isinstance(it, entries.StepCompleted | Succeeded))
        self._completed_in_past = {end.of for end in ends}
        self._by_group: dict[int, list[Entry]] = defaultdict(list)
        self._by_ticket: dict[int, list[Entry]] = defaultdict(list)
        for entry in self.timeline.values():
            if isinstance(entry, entries.FollowUp):
                self._by_ticket[entry.of].append(entry)
            if item := ids.innermost_item(getattr(entry, "strand", "")):
                self._by_group[ids.membership(item).group].append(entry)

    def leading_to(self, last: int) -> list[Entry]:
        """The entries up to `last`, without those that were undone by then."""
        kept = []
        while entry := self.timeline.get(last):
            kept.append(entry)
            last -= 1
            if isinstance(entry, Rewound | Forked):
                last = min(entry.last_kept, last)
        return kept[::-1]

    def upcoming(self, distance: int = 1) -> Entry | None:
        return self.timeline.get(self.run.seq + distance)

    def follow_ups(self, ticket: int) -> list[Entry]:
        return self._by_ticket.get(ticket, [])

    def of_items(self, ticket: int) -> list[Entry]:
        """The entries that name a strand within an item of this `for_each`, but of no inner one."""
        return self._by_group.get(ticket, [])

    def start_of(self, entry: Entry | None) -> entries.StepStarted | None:
        """The start of the step that an entry follows up."""
        start = self.timeline.get(entry.of) if isinstance(entry, entries.FollowUp) else None
        return start if isinstance(start, entries.StepStarted) else None

    def is_about(self, entry: Entry | None, step: Step) -> bool:
        start = self.start_of(entry)
        return start is not None and start.path == step.path

    def failure_of(self, step: Step, distance: int = 1) -> Failure | None:
        """The step's failure, if that is what comes next."""
        entry = self.upcoming(distance)
        if not (isinstance(entry, entries.StepFailed) and self.is_about(entry, step)):
            return None
        return Failure(entry.error["type"], entry.error["message"], entry.error.get("step"))

    def error_ahead(self) -> JsonObject | None:
        """The error that the run ends with next, unless that is of a step which has yet to fail."""
        of_steps = []
        for id in range(self.run.seq + 1, len(self.timeline) + 1):
            match entry := self.timeline[id]:
                case entries.StepFailed():
                    of_steps.append(entry.error)
                case entries.Ended():
                    return None if entry.error in of_steps else entry.error
                case Restored():
                    break
        return None

    def is_final_course(self) -> bool:
        """Whether the run's present follows from here, with no retry or rewind to end it anew."""
        seq, in_force = self.run.seq, self.leading_to(len(self.timeline))
        ahead = [entry for entry in in_force if entry.id >= seq]
        is_unbroken = [entry.id for entry in ahead[:2]] in ([seq], [seq, seq + 1])
        is_retried = any(isinstance(entry, Retry) for entry in ahead[1:])
        return is_unbroken and not is_retried and not isinstance(self.upcoming(), Restored)

    @property
    def ticket(self) -> int:
        """Of the step that is being entered."""
        latest = self.timeline.get(self.run.seq)
        return latest.of if isinstance(latest, entries.FollowUp) else self.run.seq

    def is_over(self, ticket: int) -> bool:
        """Whether the step, or a group around it, has completed by the end of the replay."""
        if ticket in self._completed_in_past:
            return True
        start = self.timeline.get(ticket)
        if not isinstance(start, entries.StepStarted) or ids.is_root(start.strand):
            return False
        return self.is_over(ids.membership(start.strand).group)
