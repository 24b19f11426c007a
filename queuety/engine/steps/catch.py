"""`catch` takes a failed step's place. If it ends in `fail`, `retry` gives that place back."""

from queuety.definitions.steps import Fail, Step, Steps, Switch
from queuety.engine.frame import Strand
from queuety.engine.run import Run
from queuety.engine.steps import aside
from queuety.engine.steps.blocks import BlockFrame
from queuety.engine.steps.groups import GroupFrame, unwind
from queuety.records import entries, frames, ids
from queuety.records.paged_list import PagedList
from queuety.values import JsonObject


class CatchFrame(frames.Catch, BlockFrame, tag="catch"):
    def release(self, run: Run, strand: Strand, step: Step) -> None:
        aside.discard(run, self.take_caught(run))

    def take_caught(self, run: Run) -> list[str]:
        return self.caught.take_many(run.parts, len(self.caught)) if self.caught else []


def take_over(run: Run, strand: Strand, depth: int, error: JsonObject, permanent: bool) -> None:
    """Put a `CatchFrame` in the place of the frame at `depth`, and cancel all that is above it."""
    failed = strand.frames[depth]
    step = run.steps[failed.step]
    catch = CatchFrame(failed.step, failed.ticket, {"error": error})
    machine = run.position.machine
    if machine and machine.raised and machine.raised.entry > failed.ticket:
        catch.raised, machine.raised = machine.raised, None
    if step.catch and step.rethrows:
        catch.caught = PagedList(f"{failed.ticket}:caught")
        catch.caught.extend(run.parts, aside.set_aside(run, strand, depth))
        catch.permanent = permanent and _only_fails(step.catch)
    else:
        unwind(run, strand, depth + 1)
        failed.release(run, strand, step)
    strand.frames[depth:] = [catch]
    run.record(entries.ErrorCaught(of=failed.ticket, error=error))


def innermost(run: Run, strand: Strand) -> CatchFrame | None:
    """The `catch` that the strand's top step is in."""
    frames = (frame for each in run.lineage(strand) for frame in reversed(each.frames))
    return next((frame for frame in frames if isinstance(frame, CatchFrame)), None)


def go_back(run: Run, strand: Strand) -> list[Strand]:
    """On `retry`, undo the strand's last `take_over`, if that would only pass on the old error.

    Returns the strands that this has changed.
    """
    catches = [(depth, it) for depth, it in enumerate(strand.frames) if isinstance(it, CatchFrame)]
    if not catches:
        return []
    depth, catch = catches[-1]
    if not (
        catch.caught
        and _is_spent(run, strand, catch)
        and run.services.may_record(entries.CatchUndone)
    ):
        return []
    run.record(entries.CatchUndone(of=catch.ticket))
    unwind(run, strand, depth + 1)
    strand.frames.pop()
    if catch.raised and run.position.machine:
        run.position.machine.raised = catch.raised
    return [strand, *aside.put_back(run, strand, catch.take_caught(run))]


def _is_spent(run: Run, strand: Strand, catch: CatchFrame) -> bool:
    """Whether it has ended in `fail`, or was frozen before it began or on its way to a `fail`."""
    has_branches = isinstance(strand.frames[-1], GroupFrame)  # else skip the scan
    strands = (
        (strand, *run.strands_under(ids.descendant_prefix(strand.id)))
        if has_branches
        else (strand,)
    )
    tops = (each.frames[-1] for each in strands if each.frames)
    if failed := [run.steps[top.step] for top in tops if top.buried]:
        return any(isinstance(step, Fail) for step in failed)
    block = run.steps[catch.step].catch
    assert block is not None
    return strand.pending == block.id or block.always_fails


def _only_fails(catch: Step) -> bool:
    """Whether a `catch` writes nothing, and ends alike each time that it gets the same error."""
    return all(isinstance(it, Fail | Steps | Switch) and not it.reads_clock for it in catch.walk())
