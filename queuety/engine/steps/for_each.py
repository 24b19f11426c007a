"""`for_each`: a strand for each item. A long list is started over several turns."""

from __future__ import annotations

from queuety.definitions.steps import ForEach
from queuety.engine import limits
from queuety.engine.frame import Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.groups import GroupFrame, discard
from queuety.errors import ExpressionError, LimitExceeded
from queuety.records import frames, ids
from queuety.records.paged_list import PagedList
from queuety.records.state import Layer
from queuety.values import Json, JsonObject

WINDOW = 500  # items spawned in one turn


class ForEachFrame(frames.ForEach, GroupFrame, tag="for_each"):
    def enter(self, run: Run, strand: Strand, step: ForEach) -> Move:
        items = evaluate(run, strand, step.items)
        if not isinstance(items, list):
            raise ExpressionError(f"for_each needs a list, and got {items!r:.80}")
        if len(items) > (limit := run.definition.limits.max_for_each_items):
            raise LimitExceeded(
                f"the list has {len(items):,} items, and max_for_each_items is {limit:,}"
            )
        # A race that takes a few items at a time may be won before the others start.
        may_stop_early = step.concurrency and step.need != "all"
        certain = min(len(items), int(step.need)) if may_stop_early else len(items)
        limits.check_ahead(run, [step.body], times=certain)
        self.begin(run, strand, step, len(items))
        self.waiting = PagedList(f"{self.ticket}:items")
        self.waiting.extend(run.parts, items)
        return self.proceed(run, strand, step)

    def prefix(self, strand: Strand) -> str:
        return ids.item_prefix(strand.id, self.ticket)

    def spawn(self, run: Run, strand: Strand, step: ForEach) -> None:
        while self.to_retry and self.live < (step.concurrency or self.total):
            if child := run.find_strand(self.to_retry.pop(0)):
                child.lost, self.live = False, self.live + 1
                run.mark_dirty(child)
                run.position.runnable.append(child.id)
        if self.spawning or not self.waiting:
            return
        room = max(0, min(len(self.waiting), (step.concurrency or self.total) - self.live))
        first, prefix = self.total - len(self.waiting), self.prefix(strand)
        items = self.waiting.take_many(run.parts, min(room, WINDOW))
        for index, item in reversed(list(enumerate(items, first))):
            names = {step.item_name: item, "index": index}
            run.spawn(Strand(f"{prefix}{index}", [], step.body.id, Layer(), names))
        self.live += len(items)
        if room > WINDOW:
            self._set_spawning(run, True)
            run.set_timer(strand.id, self.ticket, run.now)

    def join(self, run: Run, strand: Strand, step: ForEach, child: Strand, output: Json) -> Move:
        discard(run, child.layer)
        if child.id in self.to_retry:
            self.to_retry.remove(child.id)
            self.lost += 1
        return super().join(run, strand, step, child, output)

    def take_back(self, run: Run, step: ForEach, child: Strand) -> None:
        if child.id in self.to_retry:
            return
        is_full = self.live + len(self.to_retry) >= (step.concurrency or self.total)
        must_wait = child.frames[-1].buried or (is_full and not run.services.is_replay)
        if step.concurrency and must_wait:
            self.unwinnable, self.lost = False, self.lost - 1
            self.to_retry.append(child.id)
        else:
            super().take_back(run, step, child)

    def wake(self, run: Run, strand: Strand, step: ForEach) -> Move:
        self._set_spawning(run, False)
        return self.proceed(run, strand, step)

    def arm(self, run: Run, strand: Strand, step: ForEach) -> Move:
        return self.wake(run, strand, step)

    def bury(self, run: Run, error: JsonObject) -> None:
        super().bury(run, error)
        self._set_spawning(run, False)

    def on_halt(self, run: Run, strand: Strand) -> None:
        self._set_spawning(run, False)

    def set_aside(self, run: Run, strand: Strand, step: ForEach) -> None:
        if self.spawning:
            self._set_spawning(run, False)
            run.disarm(self.ticket)

    def clean_up(self, run: Run, strand: Strand, step: ForEach) -> None:
        self.set_aside(run, strand, step)
        if self.waiting:
            self.waiting.clear(run.parts)
        super().clean_up(run, strand, step)

    def _set_spawning(self, run: Run, spawning: bool) -> None:
        run.position.busy += spawning - self.spawning
        self.spawning = spawning
