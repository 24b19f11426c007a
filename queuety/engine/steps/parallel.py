"""`parallel`: branches at once, or as a graph."""

from __future__ import annotations

from typing import Any

from queuety.definitions.steps import Parallel
from queuety.engine import limits, writes
from queuety.engine.frame import Move, Strand
from queuety.engine.run import Run
from queuety.engine.steps.groups import GroupFrame, discard
from queuety.records import entries, frames, ids
from queuety.records.state import Layer
from queuety.values import Json


class ParallelFrame(frames.Parallel, GroupFrame, tag="parallel"):
    def enter(self, run: Run, strand: Strand, step: Parallel) -> Move:
        limits.check_ahead(run, step.branches)
        self.begin(run, strand, step, len(step.branches))
        self.unstarted = list(range(self.total))
        return self.proceed(run, strand, step)

    def prefix(self, strand: Strand) -> str:
        return ids.branch_prefix(strand.id, self.ticket)

    def spawn(self, run: Run, strand: Strand, step: Parallel) -> None:
        if not self.unstarted:
            return
        done, prefix = {index for index, _ in self.finished}, self.prefix(strand)
        for index in self.unstarted[::-1]:
            if done.issuperset((branch := step.branches[index]).depends_on):
                self.unstarted.remove(index)
                self.live += 1
                run.spawn(Strand(f"{prefix}{index}", pending=branch.id, layer=Layer()))

    def layers_for(self, run: Run, child: Strand) -> list[Layer]:
        layers = super().layers_for(run, child)
        if self.finished:
            step: Any = run.steps[self.step]
            needed = step.ancestors[ids.index_of(child.id)]
            layers += [layer for index, layer in self.finished if index in needed]
        return layers

    def join(self, run: Run, strand: Strand, step: Parallel, child: Strand, output: Json) -> Move:
        assert child.layer is not None
        if child.lost:
            self.failed.remove(ids.index_of(child.id))
        self.merge(run, strand, child)
        if self.unstarted and ids.index_of(child.id) in step.depended_on:
            self.finished.append((ids.index_of(child.id), child.layer))
        else:
            discard(run, child.layer)
        return super().join(run, strand, step, child, output)

    def merge(self, run: Run, strand: Strand, child: Strand) -> None:
        assert child.layer is not None
        delta = child.layer.flattened(run.parts)
        if delta.writes or delta.dropped:
            writes.apply(run, strand, delta)
            run.record(entries.BranchMerged(strand=child.id))

    def count_lost(self, child: Strand, change: int) -> None:
        super().count_lost(child, change)
        (self.failed.append if child.lost else self.failed.remove)(ids.index_of(child.id))

    def possible(self, step: Parallel) -> int:
        if not self.failed:
            return super().possible(step)
        blocked = sum(not step.ancestors[index].isdisjoint(self.failed) for index in self.unstarted)
        return super().possible(step) - blocked

    def clean_up(self, run: Run, strand: Strand, step: Parallel) -> None:
        super().clean_up(run, strand, step)
        for _, layer in self.finished:
            discard(run, layer)
