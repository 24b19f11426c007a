"""From a restore point to a run that goes on: for `rewind`, `fork` and `import`."""

from collections.abc import Iterable

from msgspec import UNSET, structs

from queuety.definitions.model import Definition
from queuety.engine import inbox, relatives
from queuety.engine.codec import decode_position, decode_unfinished
from queuety.engine.frame import SKIPPED, Done
from queuety.engine.interpreter import Returned, walk
from queuety.engine.run import Revocation, Run, Source
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.dismissing import dismiss, dismissed
from queuety.records.inputs import AnyInput, Event, Forked, Rewound, Suspend, Watch
from queuety.records.position import Origin, Watcher
from queuety.records.restore_points import Snapshot


def restored_run(
    definition: Definition, snapshot: Snapshot, entry: int, run_id: str, source: Source
) -> Run:
    """The run just after an entry, to drive with `Rewound` or `Forked`.

    `source` must have the snapshot's parts. The run's `seq` is its last entry that stays in force.
    """
    position = decode_position(snapshot.position)
    position.origin.id = run_id
    position.next_checkpoint = 0  # earlier pages no longer lead here, so checkpoint at once
    run = Run(definition, position, snapshot.entry, source)
    run.unfinished = decode_unfinished(snapshot.unfinished)
    if snapshot.entry > entry:
        _take_back_calls(run, entry)
    return run


def _take_back_calls(run: Run, entry: int) -> None:
    """To save time, no point is recorded just before a plain call. Its start is undone instead."""
    tops = (strand for strand in run.strands_under("") if strand.frames)
    calls = {it.frames[-1].ticket: it for it in tops if isinstance(it.frames[-1], CallFrame)}
    while run.seq > entry and (strand := calls.get(run.seq)):
        strand.pending = strand.frames.pop().step
        run.position.busy -= 1
        run.seq -= 1
        run.mark_dirty(strand)


def resume(run: Run, restored: Rewound | Forked) -> None:
    position, unfinished, run.unfinished = run.position, run.unfinished, None
    # Watchers and suspensions aren't restored. `Rewind` applies the present ones afterwards.
    position.origin, position.watchers, position.suspension = restored.origin, None, None
    if restored.last_kept + 1 < restored.id:
        position.undone = [*position.undone, (restored.last_kept + 1, restored.id - 1)]
    run.rearmed = True
    if unfinished is None:
        return
    run.retrying = unfinished.retrying
    for end in unfinished.ends:
        if end.error:  # a strand that has failed is still in the tree
            end.strand = position.strands[end.strand.id]
        run.ends.append(end)
    if unfinished.strand and (strand := run.find_strand(unfinished.strand)):
        output = SKIPPED if unfinished.output is UNSET else unfinished.output
        walk(run, strand, (Done if strand.frames else Returned)(output))


class Rewind:
    """What survives a rewind: held events, watchers, and a suspension by the parent."""

    def __init__(self, present: Run) -> None:
        position = present.position
        self.origin = structs.replace(position.origin, rewound=position.origin.rewound + 1)
        self.held_entries = inbox.held_entries(present)
        self._last_entry = present.seq
        self._children = {child: watcher for child, watcher, _ in dismissed(present)}
        self._children |= _children(present)
        self._watchers = relatives.watchers_of(present)
        self._commands: list[AnyInput] = []
        if position.suspension and position.paused:
            self._commands.append(Suspend(position.origin.parent_id, position.suspension.watcher))

    def inputs(self, past: Run, to: int, held: Iterable[Event]) -> list[AnyInput]:
        """Prepare the restored run, and return what to drive it with.

        `held` has the events of `held_entries`. Those that it had not received by then come again.
        """
        point, past.seq = past.seq, self._last_entry
        past.revoked = Revocation.UNSTARTED
        for child in sorted(self._children.keys() - _children(past).keys()):
            dismiss(past, child, self._children[child], past.awaits_handlers)
        # A child that had ended has no watchers now, and must report to its parent again.
        parent = (it for it in relatives.watchers_of(past) if it.run == past.origin.parent_id)
        watchers = self._watchers or list(parent)
        events = [structs.replace(each, original=each.original or each.id) for each in held]
        return [
            Rewound(to, origin=self.origin, point=0 if point == to else point),
            *map(Watch, watchers),
            *self._commands,
            *(each for each in events if not _had_received(past, point, each.original or 0)),
        ]


def origin_of_copy(copy: Run, now: float, pins: dict[str, str] | None) -> Origin:
    """A copy has no key and no parent."""
    earlier = copy.position.origin
    return Origin(
        copy.id, now, scheduled_at=earlier.scheduled_at, priority=earlier.priority, pins=pins
    )


def _children(run: Run) -> dict[str, Watcher]:
    steps = relatives.children(run)
    return {it.child: Watcher(run.id, strand.id, it.ticket) for strand, it in steps if it.child}


def _had_received(run: Run, point: int, entry: int) -> bool:
    """Whether the event that first came at this entry is in the past of a restored run."""
    is_undone = any(first <= entry <= last for first, last in run.position.undone)
    return (entry <= point and not is_undone) or bool(run.parts.find(inbox.kept_part(entry)))
