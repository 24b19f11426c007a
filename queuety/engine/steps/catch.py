"""`catch` takes a failed step's place. If it ends in `fail`, `retry` gives that place back."""

from queuety.definitions.steps import Fail, Step, Steps, Switch
from queuety.engine.frame import CANCELLED, Strand
from queuety.engine.run import Run
from queuety.engine.steps import aside
from queuety.engine.steps.blocks import BlockFrame
from queuety.engine.steps.groups import GroupFrame, unwind
from queuety.records import entries, frames, ids
from queuety.records.paged_list import PagedList
from queuety.values import JsonObject


class CatchFrame(frames.Catch, BlockFrame, tag="catch"):
    def clean_up(self, run: Run, strand: Strand, step: Step) -> None:
        aside.discard(run, self.take_caught(run))

    def take_caught(self, run: Run) -> list[str]:
        return self.caught.take_many(run.parts, len(self.caught)) if self.caught else []


def take_over(
    run: Run, strand: Strand, depth: int, error: JsonObject, permanent: bool, in_any_state: bool
) -> None:
    """Put a `CatchFrame` in the place of the frame at `depth`, and cancel all that is above it.

    A `permanent` error recurs in this state, and one `in_any_state` whatever the catch writes.
    """
    failed = strand.frames[depth]
    step = run.steps[failed.step]
    catch = CatchFrame(failed.step, failed.ticket, {"error": error})
    machine = run.position.machine
    if machine and machine.raised and machine.raised.entry > failed.ticket:
        catch.raised, machine.raised = machine.raised, None
    if step.catch and step.rethrows:
        catch.caught = PagedList(f"{failed.ticket}:caught")
        catch.caught.extend(run.parts, aside.set_aside(run, strand, depth))
        fails_alike = _only_fails(step.catch) or (in_any_state and step.catch.always_fails)
        catch.permanent = permanent and fails_alike
    else:
        unwind(run, strand, depth + 1)
        failed.clean_up(run, strand, step)
    strand.frames[depth:] = [catch]
    run.record(entries.ErrorCaught(of=failed.ticket, error=error))


def innermost(run: Run, strand: Strand) -> CatchFrame | None:
    """The `catch` that the strand's top step is in."""
    frames = (frame for each in run.lineage(strand) for frame in reversed(each.frames))
    return next((frame for frame in frames if isinstance(frame, CatchFrame)), None)


def undo_catches(run: Run, strands: list[Strand]) -> None:
    """On `retry`, undo each `take_over` that would only pass on the old error.

    `strands` must have parents before their children.
    """
    for strand in strands:  # the outermost first, since that discards the catches inside it
        catch = next((it for it in _catches(strand) if _is_on_way_to_fail(run, strand, it)), None)
        if catch and not _failed_steps(run, strand):
            _go_back(run, strand, catch)
    for strand in reversed(strands):  # the innermost first, since it caught the original error
        catch = next(reversed(_catches(strand)), None)
        if catch and catch.caught and any(type(it) is Fail for it in _failed_steps(run, strand)):
            _go_back(run, strand, catch)


def _catches(strand: Strand) -> list[CatchFrame]:
    return [frame for frame in strand.frames if isinstance(frame, CatchFrame)]


def _is_on_way_to_fail(run: Run, strand: Strand, catch: CatchFrame) -> bool:
    """Whether it holds a `fail`, and either has not begun or is sure to reach one."""
    block = run.steps[catch.step].catch
    assert block is not None
    return bool(catch.caught) and (strand.pending == block.id or block.always_fails)


def _failed_steps(run: Run, strand: Strand) -> list[Step]:
    """The failed steps on top of the strand and of its descendants."""
    strands = [strand]
    if isinstance(strand.frames[-1], GroupFrame):
        strands += run.strands_under(ids.descendant_prefix(strand.id))
    tops = (each.frames[-1] for each in strands if each.frames)
    return [run.steps[top.step] for top in tops if top.buried and top.buried != CANCELLED]


def _go_back(run: Run, strand: Strand, catch: CatchFrame) -> None:
    if not run.services.may_record(entries.CatchUndone):
        return
    run.record(entries.CatchUndone(of=catch.ticket))
    unwind(run, strand, strand.frames.index(catch) + 1)
    strand.frames.pop()
    if catch.raised and run.position.machine:
        run.position.machine.raised = catch.raised
    undo_catches(run, [strand, *aside.put_back(run, strand, catch.take_caught(run))])


def _only_fails(catch: Step) -> bool:
    """Whether a `catch` writes nothing, and ends alike each time that it gets the same error."""
    return all(isinstance(it, Fail | Steps | Switch) and not it.reads_clock for it in catch.walk())
