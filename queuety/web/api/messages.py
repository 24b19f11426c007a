"""The bodies that the API takes and gives, besides the client's own results."""

from typing import Annotated, Any, Literal, TypeAlias, TypedDict

from msgspec import Meta, Struct

Priority: TypeAlias = Literal["low", "normal", "high", "urgent"]
Key: TypeAlias = Annotated[str, Meta(min_length=1)] | int
Entry: TypeAlias = Annotated[int, Meta(ge=1, description="The id of a timeline entry.")]
Delay: TypeAlias = (
    Annotated[str, Meta(description="A duration or a timestamp.", examples=["1h30m"])]
    | Annotated[float, Meta(ge=0, description="Seconds.")]
)


class Dispatch(Struct, forbid_unknown_fields=True):
    name: str
    payload: dict[str, Any] | None = None
    key: Key | None = None
    delay: Delay | None = None
    priority: Priority | None = None
    version: str | int | None = None


class Send(Struct, forbid_unknown_fields=True):
    event: str
    payload: Any = None
    event_key: Key | None = None
    expect_state: str | None = None


class Rewind(Struct, forbid_unknown_fields=True):
    entry: Entry


class Fork(Struct, forbid_unknown_fields=True):
    entry: Entry | None = None


class TimelineEntry(TypedDict):
    """Each kind of entry has more fields of its own."""

    id: int
    kind: str
    at: str


class Export(TypedDict):
    """What `queuety import` reads."""

    format: int
    run: dict[str, Any]
    definitions: list[dict[str, Any]]
    timeline: list[dict[str, Any]]


class Paused(Struct):
    name: str
    paused: bool


class Reason(Struct, omit_defaults=True):
    type: str
    message: str
    current_state: str | None = None  # these two come with a refused event
    available_events: list[str] | None = None


class Problem(Struct):
    error: Reason
