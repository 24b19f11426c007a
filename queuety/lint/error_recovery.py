"""Error recovery: leaves out a document's invalid parts, so that the rest can be checked too."""

from collections.abc import Sequence
from contextlib import suppress

from queuety.definitions.steps import Location
from queuety.lint.structure import Fault, faults
from queuety.values import Json, JsonObject, copy

_ROUNDS = 8
# Replaces an invalid step or transition, so that the others keep their indexes.
_PLACEHOLDER: JsonObject = {"set": {}}


def without_invalid_parts(
    document: JsonObject, kind: str, found: Sequence[Fault]
) -> JsonObject | None:
    """None if no valid document is left after a few rounds of dropping parts."""
    rest: JsonObject = copy(document)
    for _ in range(_ROUNDS):
        if not found:
            return rest
        for at in sorted({fault.at for fault in found}, key=len, reverse=True):
            if not at:
                return None
            with suppress(LookupError, TypeError):  # a part that held it has been dropped already
                _drop(rest, at)
        found = faults(rest, kind)
    return None


def _drop(document: JsonObject, at: Location) -> None:
    owner: Json = document
    for key in at[:-1]:
        owner = owner[key]
    if at[:-1] == ("states",) and owner[at[-1]] != {}:
        owner[at[-1]] = {}  # an emptied state is still a valid target for transitions
    elif isinstance(owner, dict):
        del owner[at[-1]]
    elif owner[at[-1]] != _PLACEHOLDER:
        owner[at[-1]] = copy(_PLACEHOLDER)
    else:
        _drop(document, at[:-1])
