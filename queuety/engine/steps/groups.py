"""Steps that run others at once, each on its own strand: `parallel` and `for_each`."""

from __future__ import annotations

from typing import Any

from queuety.definitions.steps import ForEach, Parallel
from queuety.engine import limits
from queuety.engine.frame import SKIPPED, Done, Failure, Move
from queuety.engine.piles import Pile
from queuety.engine.position import Strand
from queuety.engine.run import Run
from queuety.engine.scope import check_size, evaluate, own_layer, write
from queuety.engine.state import Layer
from queuety.engine.steps.blocks import BlockFrame
from queuety.errors import ExpressionError, LimitExceeded
from queuety.values import Json, JsonObject

NEED_NOT_MET = "NeedNotMet"
WINDOW = 500  # items spawned in one turn


def abandon(run: Run, prefix: str) -> None:
    """Cancel every strand whose id starts with `prefix`."""
    for strand in reversed(run.strands_under(prefix)):
        unwind(run, strand, 0)
        discard(run, strand.layer)
        run.remove(strand)


def unwind(run: Run, strand: Strand, depth: int) -> None:
    """Cancel the steps on a strand, down to `depth` frames."""
    while len(strand.frames) > depth:
        frame = strand.frames[-1]
        frame.release(run, strand, run.steps[frame.path])
        if frame.ticket and not frame.buried:
            run.record("step_cancelled", of=frame.ticket)
        strand.frames.pop()
    strand.pending = None


def discard(run: Run, layer: Layer | None, live: Layer | None = None) -> None:
    """Drop a layer's shelves, unless a compensation or a frozen group might still read them."""
    if layer and layer.shelves and not run.definition.cleans_up:
        layer.discard(run.parts, keep=live.shelves if live else ())


class GroupFrame(BlockFrame):
    base: Layer | None = None  # the strand's writes when the group began
    outputs: Pile | None = None  # of [index, output]
    output_bytes: int = 0
    total: int = 0
    need: int = 0
    racing: bool = False
    live: int = 0
    skipped: int = 0
    lost: int = 0
    doomed: bool = False  # a child's failure has put its need out of reach, and failed it

    def begin(self, run: Run, strand: Strand, step: Parallel | ForEach, total: int) -> None:
        self.base = own_layer(run, strand).snapshot()
        self.outputs = Pile(str(self.ticket))
        self.total = total
        self.need, self.racing = (total, False) if step.need == "all" else (step.need, True)

    def layers_for(self, run: Run, child: Strand) -> list[Layer]:
        assert self.base is not None
        return [self.base]

    def proceed(self, run: Run, strand: Strand, step: Any) -> Move:
        """Start what can start, or finish."""
        assert self.outputs is not None
        if len(self.outputs) >= self.need or not self.total:
            outputs: list[Json] = [None] * self.total
            for index, output in self.outputs.read(run.parts):
                outputs[index] = output
            return Done(outputs)
        if (possible := self.possible(step)) < self.need and not self.doomed:
            raise Failure(NEED_NOT_MET, f"{self.need} must succeed, and only {possible} can")
        if not run.is_frozen(strand.id):
            self.spawn(run, strand, step)
        return None

    def spawn(self, run: Run, strand: Strand, step: Any) -> None:
        raise NotImplementedError

    def possible(self, step: Any) -> int:
        return self.total - self.skipped - self.lost

    def join(self, run: Run, strand: Strand, step: Any, child: Strand, output: Json) -> Move:
        """A child has finished, and is gone."""
        assert self.outputs is not None
        self.live -= not child.lost
        self.lost -= child.lost
        if output is SKIPPED and self.racing:
            self.skipped += 1
        else:
            pair = [child.index, None if output is SKIPPED else output]
            self.output_bytes += self.outputs.append(run.parts, pair) - len(f"[{pair[0]}]")
        if self.buried:
            return None
        check_size(run, self.output_bytes, "the joined outputs")
        return self.proceed(run, strand, step)

    def tolerates(self, run: Run, step: Any, child: Strand) -> bool:
        """A child has failed. Whether the group can still succeed without it."""
        if not self.racing:
            return False
        if not child.lost:
            self.count_lost(child, 1)
            run.save(child)
        self.doomed = self.possible(step) < self.need
        return not self.doomed

    def take_back(self, step: Any, child: Strand) -> None:
        """On `retry`, a child that had failed is in the race again."""
        self.doomed = False
        self.count_lost(child, -1)

    def revive(self, run: Run, strand: Strand, step: Any) -> Move:
        if not self.buried or self.buried["type"] != NEED_NOT_MET:
            return super().revive(run, strand, step)
        self.buried = None
        return self.proceed(run, strand, step)

    def count_lost(self, child: Strand, change: int) -> None:
        child.lost, child.halted = change > 0, False
        self.lost += change
        self.live -= change

    def arm(self, run: Run, strand: Strand, step: Any) -> Move:
        return self.proceed(run, strand, step)

    def release(self, run: Run, strand: Strand, step: Any) -> None:
        if self.live or self.lost or self.racing:
            abandon(run, self.prefix(strand))
        if self.outputs:
            self.outputs.clear(run.parts)
        discard(run, self.base, live=own_layer(run, strand))

    def prefix(self, strand: Strand) -> str:
        raise NotImplementedError

    def describe(self, run: Run, step: Any) -> JsonObject | None:
        done = len(self.outputs or ())
        return {"kind": step.kind, "done": done, "total": self.total, "need": self.need}


class ParallelFrame(GroupFrame, tag="parallel"):
    unstarted: list[int] = []
    finished: list[tuple[int, Layer]] = []  # branches that others depend on, as they finished
    failed: list[int] = []

    def enter(self, run: Run, strand: Strand, step: Parallel) -> Move:
        limits.check_ahead(run, step.branches)
        self.begin(run, strand, step, len(step.branches))
        self.unstarted = list(range(self.total))
        return self.proceed(run, strand, step)

    def prefix(self, strand: Strand) -> str:
        return f"{strand.id}/{self.ticket}."

    def spawn(self, run: Run, strand: Strand, step: Parallel) -> None:
        if not self.unstarted:
            return
        done, prefix = {index for index, _ in self.finished}, self.prefix(strand)
        for index in self.unstarted[::-1]:
            if done.issuperset((branch := step.branches[index]).depends_on):
                self.unstarted.remove(index)
                self.live += 1
                run.spawn(Strand(f"{prefix}{index}", pending=branch.path, layer=Layer()))

    def layers_for(self, run: Run, child: Strand) -> list[Layer]:
        layers = super().layers_for(run, child)
        if self.finished:
            step: Any = run.steps[self.path]
            needed = step.ancestors[child.index]
            layers += [layer for index, layer in self.finished if index in needed]
        return layers

    def join(self, run: Run, strand: Strand, step: Parallel, child: Strand, output: Json) -> Move:
        assert child.layer is not None
        if child.lost:
            self.failed.remove(child.index)
        self.merge(run, strand, child)
        if self.unstarted and child.index in step.depended_on:
            self.finished.append((child.index, child.layer))
        else:
            discard(run, child.layer)
        return super().join(run, strand, step, child, output)

    def merge(self, run: Run, strand: Strand, child: Strand) -> None:
        assert child.layer is not None
        delta = child.layer.flattened(run.parts)
        if delta.writes or delta.dropped:
            write(run, strand, delta.writes, delta.dropped)
            run.record("branch_merged", strand=child.id)

    def count_lost(self, child: Strand, change: int) -> None:
        super().count_lost(child, change)
        (self.failed.append if child.lost else self.failed.remove)(child.index)

    def possible(self, step: Parallel) -> int:
        if not self.failed:
            return super().possible(step)
        blocked = sum(not step.ancestors[index].isdisjoint(self.failed) for index in self.unstarted)
        return super().possible(step) - blocked

    def release(self, run: Run, strand: Strand, step: Parallel) -> None:
        super().release(run, strand, step)
        for _, layer in self.finished:
            discard(run, layer)


class ForEachFrame(GroupFrame, tag="for_each"):
    waiting: Pile | None = None  # the items that have no strand yet
    spawning: bool = False  # its timer is set, to spawn the next window
    again: list[str] = []  # items that failed, and wait for room to be retried

    def enter(self, run: Run, strand: Strand, step: ForEach) -> Move:
        items = evaluate(run, strand, step.items)
        if not isinstance(items, list):
            raise ExpressionError(f"for_each needs a list, and got {items!r:.80}")
        if len(items) > (limit := run.definition.limits.max_for_each_items):
            raise LimitExceeded(
                f"the list has {len(items):,} items, and max_for_each_items is {limit:,}"
            )
        limits.check_ahead(run, [step.body], times=len(items))
        self.begin(run, strand, step, len(items))
        self.waiting = Pile(f"{self.ticket}:items")
        self.waiting.extend(run.parts, items)
        return self.proceed(run, strand, step)

    def prefix(self, strand: Strand) -> str:
        return f"{strand.id}/{self.ticket}#"

    def spawn(self, run: Run, strand: Strand, step: ForEach) -> None:
        while self.again and self.live < (step.concurrency or self.total):
            if child := run.find_strand(self.again.pop(0)):
                child.lost, self.live = False, self.live + 1
                run.save(child)
                run.position.runnable.append(child.id)
        if self.spawning or not self.waiting:
            return
        room = max(0, min(len(self.waiting), (step.concurrency or self.total) - self.live))
        first, prefix = self.total - len(self.waiting), self.prefix(strand)
        items = self.waiting.take_many(run.parts, min(room, WINDOW))
        for index, item in reversed(list(enumerate(items, first))):
            names = {step.item_name: item, "index": index}
            run.spawn(Strand(f"{prefix}{index}", [], step.body.path, Layer(), names))
        self.live += len(items)
        if room > WINDOW:
            self._set_spawning(run, True)
            run.set_timer(strand.id, self.ticket, run.now)

    def join(self, run: Run, strand: Strand, step: ForEach, child: Strand, output: Json) -> Move:
        discard(run, child.layer)
        if child.id in self.again:
            self.again.remove(child.id)
            self.lost += 1
        return super().join(run, strand, step, child, output)

    def take_back(self, step: ForEach, child: Strand) -> None:
        if child.id in self.again:
            return
        if step.concurrency and child.frames[-1].buried:
            self.doomed, self.lost = False, self.lost - 1
            self.again.append(child.id)
        else:
            super().take_back(step, child)

    def wake(self, run: Run, strand: Strand, step: ForEach) -> Move:
        self._set_spawning(run, False)
        return self.proceed(run, strand, step)

    def arm(self, run: Run, strand: Strand, step: ForEach) -> Move:
        return self.wake(run, strand, step)

    def bury(self, run: Run, error: JsonObject) -> None:
        super().bury(run, error)
        self.suspend(run)

    def suspend(self, run: Run) -> None:
        self._set_spawning(run, False)

    def release(self, run: Run, strand: Strand, step: ForEach) -> None:
        if self.spawning:
            self._set_spawning(run, False)
            run.disarm(self.ticket)
        if self.waiting:
            self.waiting.clear(run.parts)
        super().release(run, strand, step)

    def _set_spawning(self, run: Run, spawning: bool) -> None:
        run.position.busy += spawning - self.spawning
        self.spawning = spawning
