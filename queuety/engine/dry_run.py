"""Tries a transition on a copy of the run, so that the real one happens whole or not at all."""

from msgspec import structs

from queuety.definitions.model import Transition
from queuety.engine.frame import Strand, error_of
from queuety.engine.interpreter import FAULTS, walk
from queuety.engine.run import Run, Services
from queuety.engine.states import due_of
from queuety.engine.writes import write
from queuety.records.ids import TRANSITION
from queuety.records.position import MachinePosition, Position, Unfinished
from queuety.values import JsonObject


class _Copy(Run):
    def _add_point(self, unfinished: Unfinished | None) -> None:
        """A dry run is never restored."""


def can_fail_halfway(transition: Transition, timers: tuple[Transition, ...]) -> bool:
    """Whether a transition needs a dry run. `timers` are those of its target state."""
    return bool(transition.steps) or any(it.delay and not it.delay.is_constant for it in timers)


def try_on_copy(
    run: Run,
    services: Services,
    transition: Transition,
    timers: tuple[Transition, ...],
    names: JsonObject,
    writes: JsonObject,
) -> JsonObject | None:
    """The error that the transition would end in. `services` must start and send nothing."""
    assert run.position.machine is not None
    copy = _copy(run, services, machine := structs.replace(run.position.machine))
    try:
        write(copy, None, writes)
        if transition.steps:
            strand = copy.position.strands[TRANSITION] = Strand(TRANSITION, names=names)
            walk(copy, strand, transition.steps)
            if error := copy.ends[0].error:
                return error
        machine.names = names
        for timer in timers:
            due_of(copy, timer)
    except FAULTS as fault:
        return error_of(fault, transition.to)
    return None


def _copy(run: Run, services: Services, machine: MachinePosition) -> Run:
    """The copy has the run's state and counters, and none of its steps in progress."""
    real = run.position
    position: Position = Position(real.origin, structs.replace(real.state), machine=machine)
    position.segments, position.runs_started = real.segments, real.runs_started
    copy = _Copy(run.definition, position, run.seq, run.source)
    copy.reuse_cache(run)
    copy.now, copy.services = run.now, services
    return copy
