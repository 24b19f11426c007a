"""What `parallel` and `for_each` share: child strands, their join, races, and cancelling."""

from __future__ import annotations

from typing import Any

from queuety.definitions.steps import ForEach, Parallel
from queuety.engine.frame import SKIPPED, Done, Failure, Frame, Move, Strand
from queuety.engine.run import Run
from queuety.engine.scope import own_layer
from queuety.engine.steps.blocks import BlockFrame
from queuety.engine.writes import check_size
from queuety.records import entries, frames, ids
from queuety.records.paged_list import PagedList
from queuety.records.state import Layer
from queuety.values import Json, JsonObject, encode

NEED_NOT_MET = "NeedNotMet"


def need_not_met(need: int, possible: int, permanent: bool) -> Failure:
    message = f"{need} must succeed, and only {possible} can"
    return Failure(NEED_NOT_MET, message, permanent=permanent)


def cancel_strands(run: Run, prefix: str) -> None:
    """Cancel every strand whose id starts with `prefix`."""
    for strand in reversed(run.strands_under(prefix)):
        unwind(run, strand, 0)
        discard(run, strand.layer)
        run.remove(strand)


def unwind(run: Run, strand: Strand, depth: int) -> None:
    """Cancel the steps on a strand, down to `depth` frames."""
    while len(strand.frames) > depth:
        frame = strand.frames[-1]
        frame.clean_up(run, strand, run.steps[frame.step])
        if frame.ticket and not frame.buried:
            run.record(entries.StepCancelled(of=frame.ticket))
        strand.frames.pop()
    strand.pending = None


def discard(run: Run, layer: Layer | None, live: Layer | None = None) -> None:
    """Drop a layer's segments, unless a compensation or a retried group might still read them."""
    if layer and layer.segments and not (run.definition.cleans_up or run.definition.rethrows):
        layer.discard(run.parts, keep=live.segments if live else ())


class GroupFrame(frames.Group, BlockFrame):
    def begin(self, run: Run, strand: Strand, step: Parallel | ForEach, total: int) -> None:
        self.base = own_layer(run, strand).snapshot()
        if step not in run.definition.unread_outputs:
            self.outputs = PagedList(str(self.ticket))
        self.total = total
        self.need, self.racing = (total, False) if step.need == "all" else (step.need, True)

    def layers_for(self, run: Run, child: Strand) -> list[Layer]:
        assert self.base is not None
        return [self.base]

    def proceed(self, run: Run, strand: Strand, step: Any) -> Move:
        """Start what can start, or finish."""
        if self.succeeded >= self.need or not self.total:
            return Done(self._in_order(run))
        if (possible := self.possible(step)) < self.need and not self.unwinnable:
            raise need_not_met(self.need, possible, permanent=not self.lost)
        if not run.is_frozen(strand.id):
            self.spawn(run, strand, step)
        return None

    def _in_order(self, run: Run) -> list[Json] | None:
        if self.outputs is None:
            return None
        outputs: list[Json] = [None] * self.total
        for index, output in self.outputs.read(run.parts):
            outputs[index] = output
        return outputs

    def spawn(self, run: Run, strand: Strand, step: Any) -> None:
        raise NotImplementedError

    def possible(self, step: Any) -> int:
        return self.total - self.skipped - self.lost

    def join(self, run: Run, strand: Strand, step: Any, child: Strand, output: Json) -> Move:
        """A child has finished, and is gone."""
        self.live -= not child.lost
        self.lost -= child.lost
        if output is SKIPPED and self.racing:
            self.skipped += 1
        else:
            self._keep(run, ids.index_of(child.id), None if output is SKIPPED else output)
        if self.buried:
            return None
        check_size(run, self.output_bytes, "the joined outputs")
        return self.proceed(run, strand, step)

    def _keep(self, run: Run, index: int, output: Json) -> None:
        """Count a child's success. Its output counts toward the limit even if it isn't kept."""
        self.succeeded += 1
        if self.outputs is None:
            self.output_bytes += len(encode(output)) + len(",")
        else:
            self.output_bytes += self.outputs.append(run.parts, [index, output]) - len(f"[{index}]")

    def tolerates(self, run: Run, step: Any, child: Strand) -> bool:
        """A child has failed. Whether the group can still succeed without it."""
        if not self.racing:
            return False
        if not child.lost:
            self.count_lost(child, 1)
            run.mark_dirty(child)
        self.unwinnable = self.possible(step) < self.need
        return not self.unwinnable

    def take_back(self, run: Run, step: Any, child: Strand) -> None:
        """On `retry`, a child that had failed is in the race again."""
        self.unwinnable = False
        self.count_lost(child, -1)

    def revive(self, run: Run, strand: Strand, step: Any) -> Move:
        if self.base is None and run.services.may_record(entries.StepStarted):  # it had not begun
            return Frame.revive(self, run, strand, step)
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

    def clean_up(self, run: Run, strand: Strand, step: Any) -> None:
        if self.live or self.lost or self.racing:
            cancel_strands(run, self.prefix(strand))
        if self.outputs:
            self.outputs.clear(run.parts)
        discard(run, self.base, live=own_layer(run, strand))

    def prefix(self, strand: Strand) -> str:
        raise NotImplementedError

    def describe(self, run: Run, step: Any) -> JsonObject | None:
        return {"kind": step.kind, "done": self.succeeded, "total": self.total, "need": self.need}
