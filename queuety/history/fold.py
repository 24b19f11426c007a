"""The fold over a run's entries: its executions of steps, attempts, events, visits and states."""

from collections import Counter, defaultdict
from sys import intern
from typing import NamedTuple

from queuety.definitions.model import Definition
from queuety.definitions.steps import Step
from queuety.history.executions import Execution, Status
from queuety.history.fan_outs import FanOuts
from queuety.history.states import States
from queuety.history.timeline import Timeline, follows_up
from queuety.records import entries, ids, inputs
from queuety.records.entries import Entry


class Move(NamedTuple):
    """A transition that a machine has taken."""

    source: str
    target: str
    trigger: str  # its event, or else its cause


class Fold:
    """It must be given the entries of one lineage, in order."""

    def __init__(self, definition: Definition, timeline: Timeline) -> None:
        self._steps = definition.steps
        self.states, self.fan_outs = States(definition, timeline), FanOuts()
        self.executions: dict[int, Execution] = {}  # by the entry that began each
        self.failed: dict[int, Execution] = {}  # those that are failed now, the latest last
        self.counts: dict[str, Counter[Status]] = defaultdict(Counter)  # executions, by step's path
        self.events: dict[int, int] = {}  # by the entry that received each, its verdict's, or 0
        self.visits: list[int] = []  # the entries at which a machine entered a state
        self.latest_visits: dict[str, int] = {}  # by state
        self.moves: set[Move] = set()

    def apply(self, entry: Entry) -> None:
        self.states.apply(entry)
        match entry:
            case entries.StepReached():
                self._begin(entry)
            case _ if execution := self.executions.get(follows_up(entry)):
                self._follow(execution, entry)
            case inputs.Event():
                self.events[entry.id] = 0
            case entries.EventTaken() | entries.EventRejected() | entries.EventDuplicate():
                if entry.of in self.events:
                    self.events[entry.of] = entry.id
            case entries.StateEntered():
                self.visits.append(entry.id)
                self.latest_visits[entry.state] = entry.id
            case entries.TransitionTaken(source=source):
                self.moves.add(Move(source, entry.to or source, entry.event or entry.cause))

    def _begin(self, entry: entries.StepReached) -> None:
        strand, item = intern(entry.strand), intern(ids.innermost_item(entry.strand))
        status = Status.SKIPPED if isinstance(entry, entries.StepSkipped) else Status.ACTIVE
        execution = Execution(entry.id, self._steps[entry.path], strand, item, status)
        self.executions[entry.id] = execution
        self.counts[entry.path][status] += 1
        if item:
            self.fan_outs.update(execution)

    def _follow(self, execution: Execution, entry: Entry) -> None:
        execution.latest = entry.id
        if isinstance(entry, inputs.Attempt | inputs.Lost):
            execution.attempts += (entry.id,)
        match entry:
            case inputs.LateResult():
                pass
            case entries.StepCompleted() | inputs.Succeeded():
                execution.end = entry.id
                self._set_status(execution, Status.COMPLETED)
            case inputs.Failed() if execution.is_open:  # else it is late, after a cancel
                execution.best_error = entry.id
                self._set_status(execution, Status.RETRYING)
            case entries.StepFailed():
                execution.end = execution.error = execution.failure = entry.id
                if execution.status is not Status.RETRYING:
                    execution.best_error = entry.id
                self._set_status(execution, Status.FAILED)
            case entries.StepCancelled():
                execution.end = entry.id
                self._set_status(execution, Status.CANCELLED)
            case entries.StepRevived():
                execution.end = execution.error = 0
                self._set_status(execution, Status.ACTIVE)
            case entries.ErrorCaught():
                execution.error = entry.id
                self._catch(execution.step)
                self._set_status(execution, Status.ACTIVE)
            case entries.RunStarted():
                execution.child = entry.id

    def _catch(self, step: Step) -> None:
        if self.failed:
            self._set_status(next(reversed(self.failed.values())), Status.RECOVERED)
        if step.catch and not step.catch.steps:  # `catch: []` leaves no entry of its own
            self.counts[step.catch.path][Status.COMPLETED] += 1

    def _set_status(self, execution: Execution, status: Status) -> None:
        counts = self.counts[execution.step.path]
        counts[execution.status] -= 1
        counts[status] += 1
        execution.status = status
        if status is Status.FAILED:
            self.failed[execution.id] = execution
        else:
            self.failed.pop(execution.id, None)
        if execution.item:
            self.fan_outs.update(execution)
