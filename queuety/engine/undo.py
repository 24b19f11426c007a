"""The record of what a run would have to compensate."""

from msgspec import convert, structs, to_builtins

from queuety.definitions.steps import Step
from queuety.engine.frame import Strand
from queuety.engine.run import Run
from queuety.engine.scope import layers_of, names_of
from queuety.records import ids
from queuety.records.paged_list import PagedList
from queuety.records.position import Compensation
from queuety.records.state import Layer
from queuety.values import Json


def describe(run: Run, strand: Strand, step: Step, ticket: int) -> Compensation | None:
    """What the step's `compensate` needs, if it has one: the present state and scope."""
    if step.compensate is None or ids.is_cleanup(strand.id):
        return None
    layers = [layer.snapshot() for layer in layers_of(run, strand)]
    return Compensation(step.id, ticket, layers, names_of(run, strand))


def register(run: Run, owed: Compensation | None) -> None:
    if owed is not None:
        position = run.position
        position.undo = position.undo or PagedList("undo")
        position.undo.append(run.parts, to_builtins(owed))


def withdraw(run: Run, ticket: int) -> None:
    if run.position.undo:
        run.position.undo.take(run.parts, lambda owed: owed["of"] == ticket, newest=True)


def keep_provisional(run: Run, strand: Strand, step: Step, ticket: int) -> None:
    """Keep a cancelled step's compensation aside, in case a late result shows that it ran."""
    if owed := describe(run, strand, step, ticket):
        run.parts.put(_provisional_key(ticket), to_builtins(owed))


def take_provisional(run: Run, ticket: int) -> Compensation | None:
    if not (run.definition.compensates and (kept := run.parts.find(_provisional_key(ticket)))):
        return None
    run.parts.drop(_provisional_key(ticket))
    return convert(kept, Compensation)


def with_output(run: Run, owed: Compensation, output: Json) -> Compensation:
    """For a step whose output never reached the state, let the compensation see it anyway."""
    save_as = run.steps[owed.step].save_as
    writes = output if save_as is None else {save_as: output}
    if not isinstance(writes, dict):
        return owed
    return structs.replace(owed, base=[*owed.base, Layer(writes)])


def _provisional_key(ticket: int) -> str:
    return f"provisional:{ticket}"
