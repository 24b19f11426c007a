"""Converts one run from format 0001. It is pure: `all_runs` does the reading and the writing."""

from typing import NamedTuple

from queuety.definitions.model import Definition


class StoredRun(NamedTuple):
    id: str
    revision: str
    status: str
    position: str  # as JSON
    parts: dict[str, str]  # each part's JSON, by its key without the run's id


def convert(run: StoredRun, definition: Definition) -> StoredRun:
    """The run with its new position and all its new parts. A part that is left out is deleted.

    `run.parts` must stay as it is, since the caller compares the two to write only what differs.
    """
    return run
