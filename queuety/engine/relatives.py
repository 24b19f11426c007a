"""What an ending run owes to others: news to those who watch it, a cancel to its children."""

from msgspec import convert, to_builtins

from queuety.engine.inputs import Cancel, RunEnded
from queuety.engine.piles import Pile
from queuety.engine.position import Strand, Watcher
from queuety.engine.run import Run
from queuety.engine.scope import state_of
from queuety.engine.steps.runs import ChildFrame
from queuety.values import Json


def watch(run: Run, watcher: Watcher) -> None:
    position = run.position
    if position.phase == "ended":
        _tell(run, watcher)
    if position.phase != "ended" or position.ending == "failed":
        position.watchers = position.watchers or Pile("watchers")
        position.watchers.append(run.parts, to_builtins(watcher))


def tell_watchers(run: Run) -> None:
    if watchers := run.position.watchers:
        for watcher in watchers.read(run.parts):
            _tell(run, convert(watcher, Watcher))
        if run.position.ending != "failed":  # a retry may still bring them better news
            watchers.clear(run.parts)


def answer_cancel(run: Run, cancel: Cancel) -> None:
    """Whoever waits for a cancel to take effect must hear back, also where it has none."""
    if (watcher := cancel.watcher) is None:
        return
    if run.position.phase == "ended" or cancel.by != run.position.origin.parent_id:
        _tell(run, watcher)


def _tell(run: Run, watcher: Watcher) -> None:
    position = run.position
    took_effect = position.ending == "cancelled" and position.body_done and not position.compensated
    news = RunEnded(
        of=watcher.ticket,
        strand=watcher.strand,
        run=run.id,
        status=(position.phase == "ended" and position.ending) or "cancelled",
        output=dict(state_of(run)) if took_effect else output_of(run),
        took_effect=took_effect,
        error=position.error,
    )
    run.mail.append((watcher.run, news))


def output_of(run: Run) -> Json:
    position = run.position
    if run.status != "completed":
        return None
    return next(position.output.read(run.parts)) if position.output else dict(state_of(run))


def awaited_children(run: Run) -> dict[str, tuple[Strand, ChildFrame]]:
    strands = run.strands_under("") if run.definition.has_children else []
    cancelled = run.position.ending == "cancelled"  # that also reaches a child that has failed
    tops = ((strand, strand.frames[-1]) for strand in strands if strand.frames)
    return {
        top.child: (strand, top)
        for strand, top in tops
        if isinstance(top, ChildFrame) and top.child and (cancelled or not top.buried)
    }


def stop_children(run: Run, awaited: bool) -> None:
    for strand, frame in awaited_children(run).values():
        frame.stop(run, strand, awaited)
