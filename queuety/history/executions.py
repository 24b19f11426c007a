"""One execution of a step, as the fold knows it."""

from enum import StrEnum, auto

from msgspec import Struct

from queuety.definitions.steps import Step
from queuety.records import ids


class Status(StrEnum):
    """In the order of how much each deserves attention."""

    FAILED = auto()
    RETRYING = auto()
    RECOVERED = auto()  # it failed, and a `catch` dealt with that
    ACTIVE = auto()
    CANCELLED = auto()
    COMPLETED = auto()
    SKIPPED = auto()


class Execution(Struct, gc=False):
    """Each number is the id of an entry, and 0 where there is none."""

    id: int  # the entry that began it
    step: Step
    strand: str
    item: str  # the strand of the innermost item of a fan-out that holds it, or ""
    status: Status = Status.ACTIVE
    attempts: tuple[int, ...] = ()  # the entry that ended each
    end: int = 0  # it completed, failed or was cancelled there, and hasn't been revived since
    error: int = 0  # it failed or caught an error there, and hasn't been revived since
    failure: int = 0  # the last time that it failed, even if it went on afterwards
    best_error: int = 0  # says most about its latest error: an attempt has the traceback
    child: int = 0  # it started a run there
    latest: int = 0  # the last entry that follows it up

    @property
    def item_index(self) -> int | None:
        return ids.index_of(self.item) if self.item else None

    @property
    def is_in_group(self) -> bool:
        return not ids.is_root(self.strand)

    @property
    def is_open(self) -> bool:
        return self.status in (Status.ACTIVE, Status.RETRYING)
