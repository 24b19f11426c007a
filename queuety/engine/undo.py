"""The record of what a run would have to compensate."""

from msgspec import to_builtins

from queuety.definitions.steps import Step
from queuety.engine.piles import Pile
from queuety.engine.position import Strand
from queuety.engine.run import CLEANUP_STRANDS, Run
from queuety.engine.scope import layers_of, names_of
from queuety.values import JsonObject


def describe(run: Run, strand: Strand, step: Step, ticket: int) -> JsonObject | None:
    """What the step's `compensate` needs: the state and the scope as they are now."""
    if step.compensate is None or strand.id.startswith(CLEANUP_STRANDS):
        return None
    layers = [layer.snapshot() for layer in layers_of(run, strand)]
    names = names_of(run, strand)
    return {"path": step.path, "of": ticket, "base": to_builtins(layers), "names": names}


def register(run: Run, record: JsonObject | None) -> None:
    if record is not None:
        position = run.position
        position.undo = position.undo or Pile("undo")
        position.undo.append(run.parts, record)


def withdraw(run: Run, ticket: int) -> None:
    if run.position.undo:
        run.position.undo.take(run.parts, lambda record: record["of"] == ticket, newest=True)


def keep_orphan(run: Run, strand: Strand, step: Step, ticket: int) -> None:
    """The step is cancelled, but may yet turn out to have had its effect."""
    if record := describe(run, strand, step, ticket):
        run.parts.put(orphan_key(ticket), record)


def orphan_key(ticket: int) -> str:
    return f"orphan:{ticket}"
