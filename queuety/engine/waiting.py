"""What a run waits for, in the form that `status` shows."""

from collections.abc import Iterable

from queuety.definitions.model import Machine
from queuety.engine.run import Run
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.waits import DelayFrame, TimedFrame
from queuety.records.ids import MAIN, WHOLE_RUN
from queuety.records.inputs import Woke
from queuety.times import iso
from queuety.values import JsonObject


def waiting_for(run: Run) -> list[JsonObject]:
    """A fan-out counts as one wait, so this never grows with its items."""
    position = run.position
    if position.phase == "ended":
        return []
    if position.suspension:
        return [{"kind": "parent", "run": position.origin.parent_id}]
    if position.paused:
        return [{"kind": "resume"}]
    if position.phase == "settling":
        tops = (strand.frames[-1] for strand in position.strands.values() if strand.frames)
        children = [top.child for top in tops if isinstance(top, ChildFrame) and top.stopping]
        return [{"kind": "handlers", **({"runs": children} if children else {})}]
    waits = []
    for strand in run.strands_under("", items=False):
        if strand.frames and not (run.is_frozen(strand.id) or strand.frames[-1].buried):
            step = run.steps[strand.frames[-1].step]
            if wait := strand.frames[-1].describe(run, step):
                waits.append(
                    {**{k: v for k, v in wait.items() if v is not None}, "step": step.name}
                )
    if start := run.timer_for("start"):
        return [{"kind": "delay", "until": iso(start.due)}]
    return waits if position.ending else waits + _machine_waits(run)


def overdue(run: Run, now: float, items: Iterable[str]) -> list[Woke]:
    """The timers that are due. Of the items' strands, only those named are looked at."""
    timers = [
        Woke(of=ticket, strand=WHOLE_RUN, at=each.due)
        for ticket, each in run.position.timers.items()
    ]
    for strand in (*run.position.strands.values(), *filter(None, map(run.find_strand, items))):
        if strand.frames and isinstance(top := strand.frames[-1], TimedFrame) and top.due:
            timers.append(Woke(of=top.ticket, strand=strand.id, at=top.due))
    return sorted((timer for timer in timers if timer.at <= now), key=lambda timer: timer.at)


def _machine_waits(run: Run) -> list[JsonObject]:
    position, definition = run.position, run.definition
    if position.machine is None or not isinstance(definition, Machine):
        return []
    waits: list[JsonObject] = []
    events = definition.available_events(position.machine.state)
    if events and MAIN not in position.strands and not position.machine.deciding:
        waits.append({"kind": "event", "events": events})
    for timer in sorted(position.timers.values(), key=lambda timer: timer.due):
        if timer.transition is not None:
            target = definition.transitions_by_id[timer.transition].to
            waits.append({"kind": "timer", "until": iso(timer.due), "to": target})
    return waits


def is_in_delay(run: Run) -> bool:
    """Whether any strand, be it an item's, is in a `delay` step."""
    tops = (strand.frames[-1] for strand in run.strands_under("") if strand.frames)
    return any(isinstance(top, DelayFrame) for top in tops)
