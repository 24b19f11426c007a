"""The one way into the engine: tell a run what happened, and let it go as far as it can."""

from queuety.definitions.model import Definition, Machine, Workflow
from queuety.engine import commands, events, inbox, lifecycle, relatives, restoring
from queuety.engine.delivery import deliver
from queuety.engine.frame import Failure, Strand, error_of
from queuety.engine.interpreter import revive_top, walk
from queuety.engine.machine import Decider
from queuety.engine.resuming import is_readmitted, rearm, revive_item
from queuety.engine.run import Run, Services
from queuety.engine.steps.groups import cancel_strands
from queuety.engine.writes import write
from queuety.records import ids
from queuety.records.ids import MAIN, WHOLE_RUN
from queuety.records.inputs import (
    Addressed,
    AnyInput,
    Broke,
    Command,
    Event,
    Forked,
    Restored,
    Rewound,
    Settled,
    Started,
    Watch,
    Woke,
)
from queuety.records.position import MachinePosition, Position, Timer
from queuety.records.signals import Signal
from queuety.records.state import Layer
from queuety.times import format_duration

ENTRIES_PER_INPUT = 5000  # after that many, a timer carries the run on in another turn


def new_run(definition: Definition, start: Started) -> Run:
    """A run to drive with `start`."""
    position: Position = Position(start.origin, Layer())
    if isinstance(definition, Machine):
        position.machine = MachinePosition((definition.initial,))
    return Run(definition, position, 0, None)


def drive(
    run: Run, input: AnyInput, now: float, services: Services, until: int | None = None
) -> None:
    """The changes gather in `run`. With `until`, it enters no step after that entry."""
    run.add_restore_point()
    run.now, run.services, seq = now, services, run.seq
    most = seq + ENTRIES_PER_INPUT
    limit = most if until is None else min(until, most)
    # A command or a restore re-arms many strands. Stopping halfway would change their order.
    run.entry_limit = most if isinstance(input, (Command, Restored)) else limit
    if type(input) is Woke and input.strand == WHOLE_RUN:
        _timer_fired(run, input)
    elif isinstance(input, Addressed):
        deliver(run, input)
    elif isinstance(input, Event):
        events.receive(run, input)
    elif isinstance(input, Command):
        commands.obey(run, input)
    else:
        _accept(run, input)
    run.entry_limit = limit
    if run.seq > seq:  # a run is stored only with an entry, so without one nothing may change
        _advance(run)
        _offer_held_events(run)
    if run.seq >= most:
        _continue_later(run)
    if isinstance(input, Event) and (until is None or run.seq < until):
        events.note_if_held(run, input)


def _accept(run: Run, input: Started | Watch | Settled | Rewound | Forked | Broke) -> None:
    run.record(input)
    match input:
        case Started():
            _start(run, input)
        case Watch():
            relatives.watch(run, input.watcher)
        case Settled():
            _settled(run)
        case Broke():
            if run.position.ending is None:
                lifecycle.end(run, "failed", input.error, cancel_running=True)
            elif run.position.phase != "ended":
                lifecycle.give_up(run, input.error)
        case Rewound() | Forked():
            _go_on_restored(run, input)


def _go_on_restored(run: Run, restored: Rewound | Forked) -> None:
    """Finish what the engine was doing at the restore point, then re-arm the whole run."""
    limit, run.entry_limit = run.entry_limit, 0  # a step that began now would be armed twice
    timers_of = run.unfinished and run.unfinished.timers_of
    waiting = set(run.position.runnable)
    restoring.resume(run, restored)
    if timers_of == "state":
        Decider(run).arrive()
    elif timers_of and run.position.machine:
        Decider(run).start()
    elif timers_of:
        _begin(run)
    while run.ends:
        _follow_up_end(run)
    run.entry_limit = limit
    if run.retrying:
        commands.finish_retry(run, {it.id for it in run.strands_under("") if it.pending} - waiting)
    else:
        rearm(run)
    relatives.resend_stop_commands(run, awaited=isinstance(restored, Rewound))


def _settled(run: Run) -> None:
    if run.position.phase == "settling":
        lifecycle.settled(run)
    else:
        relatives.end_parents_wait(run)


def _start(run: Run, start: Started) -> None:
    write(run, None, start.payload)
    if start.watcher:
        relatives.watch(run, start.watcher)
    if start.not_before is not None and start.not_before > run.now:
        run.add_timer(start.id, Timer("start", start.not_before))
    else:
        _begin(run)


def _begin(run: Run) -> None:
    if isinstance(run.definition, Workflow):
        if run.definition.deadline is not None:
            run.add_point_before_timers("run")
        commands.set_deadline(run)
        run.spawn(Strand(MAIN, pending=run.definition.body.id))
    else:
        Decider(run).begin()


def _timer_fired(run: Run, woke: Woke) -> None:
    position = run.position
    timer = position.timers.get(woke.of)
    if timer is None or position.paused or (position.ending and timer.purpose != "continue"):
        return
    del position.timers[woke.of]
    run.record(woke)
    if timer.purpose == "start":
        _begin(run)
    elif timer.purpose == "after" and position.machine:
        urgent = position.machine.urgent
        later = (at for at, each in enumerate(urgent) if each.entry and each.at > timer.due)
        urgent.insert(
            next(later, len(urgent)), Signal("timer", transition=timer.transition, at=timer.due)
        )
    elif timer.purpose == "deadline" and isinstance(run.definition, Workflow):
        limit = format_duration(run.definition.deadline or 0)
        error = Failure("DeadlineExceeded", f"the run went past its deadline of {limit}")
        lifecycle.end(run, "failed", error_of(error, None), cancel_running=True)


def _advance(run: Run) -> None:
    """Do all that can be done without another input."""
    position = run.position
    while True:
        if run.ends:
            _follow_up_end(run)
        elif run.seq >= run.entry_limit:
            return
        elif position.runnable:
            strand = run.find_strand(position.runnable.pop())
            if strand and (path := strand.pending):
                strand.pending = None
                walk(run, strand, run.steps[path])
            elif strand and strand.frames and strand.frames[-1].buried and not strand.lost:
                # A failed item that a retry has queued. One that has `lost` a race stays buried.
                revive_top(run, strand)
            elif strand and is_readmitted(run, strand):
                revive_item(run, strand)
        elif position.ending or position.paused:
            return
        elif position.body_done:
            lifecycle.complete(run)
        elif position.machine is None or not _decide_next(run, position.machine):
            return


def _decide_next(run: Run, machine: MachinePosition) -> bool:
    if machine.urgent or run.position.inbox:
        run.add_restore_point()
    return Decider(run).proceed()


def _offer_held_events(run: Run) -> None:
    """Offer again the events that had waited for an older timer, until no more are taken."""
    while run.position.offer_again and not run.position.paused and run.seq < run.entry_limit:
        seq, held = run.seq, inbox.count_held(run)
        events.offer_held(run)
        if run.seq > seq:
            _advance(run)
        if inbox.count_held(run) == held:
            return


def _continue_later(run: Run) -> None:
    if run.status not in ("running", "waiting"):
        return
    run.drop_timers(lambda timer: timer.purpose == "continue")
    # The ticket is negative, as the latest entry may have begun a step that has its id as one.
    run.add_timer(-run.seq, Timer("continue", run.now))


def _follow_up_end(run: Run) -> None:
    """A strand with no parent has ended: the run's steps, an action, a guard or a cleanup block."""
    run.add_restore_point()
    position, ended = run.position, run.ends.pop(0)
    if ended.strand.id in ids.CLEANUP:
        if ended.strand.id == position.phase:
            lifecycle.cleanup_ended(run, ended)
    elif ended.stops_run:
        cancel_strands(run, "")
        position.body_done = True
    elif position.machine:
        Decider(run).strand_ended(ended)
    elif ended.error is None:
        position.body_done = True
    elif position.ending is None:
        lifecycle.end(run, "failed", ended.error, permanent=ended.permanent)
