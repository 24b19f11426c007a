"""Steps that reach other runs: `start`, `send` and `wait_for_runs`."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from queuety.definitions.steps import Send, Start, WaitForRuns
from queuety.engine import limits
from queuety.engine.frame import Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.groups import need_not_met
from queuety.engine.steps.waits import TimedFrame
from queuety.errors import ExpressionError
from queuety.records import entries, frames
from queuety.records.inputs import Event, RunEnded, Watch
from queuety.records.paged_list import PagedList
from queuety.records.position import Watcher
from queuety.values import JsonObject

_SHOWN = 20  # `status` lists at most this many of the runs that a step awaits


class StartFrame(Frame, tag="start"):
    def enter(self, run: Run, strand: Strand, step: Start) -> Move:
        payload = evaluate(run, strand, step.payload)
        key = None if step.key is None else evaluate(run, strand, step.key)
        limits.count_starts(run, 1)
        id = run.services.start(
            run, step.definition, payload, None if key is None else str(key), None
        )
        run.record(entries.RunStarted(of=self.ticket, run=id, name=step.definition))
        return Done(id)


class SendFrame(Frame, tag="send"):
    def enter(self, run: Run, strand: Strand, step: Send) -> Move:
        event, payload = str(evaluate(run, strand, step.event)), evaluate(run, strand, step.payload)
        id = run.services.recipient(str(evaluate(run, strand, step.target)), event, payload)
        run.record(entries.EventSent(of=self.ticket, run=id, event=event))
        run.outbox.append((id, Event(event, payload, sender=run.id)))
        return Done()


class WatchingFrame(TimedFrame):
    def watch(self, run: Run, strand: Strand, id: str) -> None:
        run.outbox.append((id, Watch(Watcher(run.id, strand.id, self.ticket))))

    def is_outdated(self, end: RunEnded) -> bool:
        return False

    def hear(self, run: Run, strand: Strand, step: Any, end: RunEnded) -> Move:
        """A run that it watches has ended."""
        raise NotImplementedError


def failure_of(end: RunEnded, permanent: bool = False) -> Failure:
    if end.error is None:
        return Failure("Cancelled", f"run {end.run} was cancelled", permanent=permanent)
    return Failure(end.error["type"], end.error["message"], permanent=permanent)


class WaitForRunsFrame(frames.WaitForRuns, WatchingFrame, tag="wait_for_runs"):
    def enter(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        targets = evaluate(run, strand, step.runs)
        targets = [targets] if isinstance(targets, str) else targets
        if not isinstance(targets, list) or not all(isinstance(each, str) for each in targets):
            raise ExpressionError(f"wait_for_runs needs run ids, and got {targets!r:.80}")
        ids = run.services.existing(targets)
        run.record(entries.RunsAwaited(of=self.ticket, run=ids))
        self.total, self.need = len(ids), len(ids) if step.need == "all" else step.need
        if not ids:
            return Done([])
        if self.need > self.total:
            raise need_not_met(self.need, self.total, permanent=True)
        self.set_due(run, strand, step.timeout)
        places: dict[str, list[int]] = {}
        for index, id in enumerate(ids):
            places.setdefault(id, []).append(index)
        self.ids, self.outputs = PagedList(f"{self.ticket}:ids"), PagedList(str(self.ticket))
        for id, indexes in places.items():
            self.ids.append(run.parts, id)
            run.parts.add(self._key(id), indexes)
        return self._watch_all(run, strand)

    def arm(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        if not run.services.is_replay:  # a run may have been purged, or left behind by an import
            run.services.existing([id for id in self._ids(run) if run.parts.find(self._key(id))])
        return self._watch_all(run, strand)

    def _watch_all(self, run: Run, strand: Strand) -> Move:
        self.arm_timer(run, strand)
        for id in self._ids(run):
            self.watch(run, strand, id)
        return None

    def hear(self, run: Run, strand: Strand, step: WaitForRuns, end: RunEnded) -> Move:
        if self.buried or not (places := run.parts.find(self._key(end.run))):
            return None
        if end.status != "completed" and run.is_over(end.strand):
            return None  # this run has ended, and a `retry` of it watches that one again
        run.parts.drop(self._key(end.run))
        if end.status != "completed":
            self.failed += len(places)
            if self.total - self.failed < self.need:
                raise failure_of(end, end.status == "cancelled" and self.need == self.total)
            return None
        assert self.outputs is not None
        self.completed += len(places)
        self.outputs.append(run.parts, [places, end.output])
        if self.completed < self.need:
            return None
        outputs = {at: output for places, output in self.outputs.read(run.parts) for at in places}
        return Done([outputs.get(index) for index in range(self.total)])

    def wake(self, run: Run, strand: Strand, step: WaitForRuns) -> Move:
        self.due = None
        raise Failure("Timeout", f"{self.completed} of {self.need} runs completed in time")

    def clean_up(self, run: Run, strand: Strand, step: WaitForRuns) -> None:
        super().clean_up(run, strand, step)
        for id in self._ids(run) if self.completed + self.failed < self.total else ():
            run.parts.drop(self._key(id))
        for paged in filter(None, (self.ids, self.outputs)):
            paged.clear(run.parts)

    def describe(self, run: Run, step: WaitForRuns) -> JsonObject | None:
        awaited = [id for id in islice(self._ids(run), _SHOWN) if run.parts.find(self._key(id))]
        counts = {"done": self.completed, "total": self.total, "need": self.need}
        return {"kind": "runs", "runs": awaited, **counts, "until": self.until()}

    def _ids(self, run: Run) -> Iterable[str]:
        return self.ids.read(run.parts) if self.ids else ()

    def _key(self, id: str) -> str:
        return f"awaited:{self.ticket}:{id}"
