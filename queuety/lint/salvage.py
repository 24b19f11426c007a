"""Leaves out what is invalid in a document, so that the rest can be checked in the same run."""

from collections.abc import Sequence
from contextlib import suppress

from queuety.definitions.steps import Location
from queuety.lint.structure import Fault, faults
from queuety.values import Json, JsonObject, copy

_ROUNDS = 8
_PLACEHOLDER: JsonObject = {"set": {}}  # valid as a step and as a transition; keeps lists' indexes


def salvage(document: JsonObject, kind: str, found: Sequence[Fault]) -> JsonObject | None:
    rest: JsonObject = copy(document)
    for _ in range(_ROUNDS):
        if not found:
            return rest
        for at in sorted({fault.at for fault in found}, key=len, reverse=True):
            if not at:
                return None
            with suppress(LookupError, TypeError):  # it went with something around it
                _drop(rest, at)
        found = faults(rest, kind)
    return None


def _drop(document: JsonObject, at: Location) -> None:
    owner: Json = document
    for key in at[:-1]:
        owner = owner[key]
    if at[:-1] == ("states",) and owner[at[-1]] != {}:
        owner[at[-1]] = {}  # transitions still name it
    elif isinstance(owner, dict):
        del owner[at[-1]]
    elif owner[at[-1]] != _PLACEHOLDER:
        owner[at[-1]] = copy(_PLACEHOLDER)
    else:
        _drop(document, at[:-1])
