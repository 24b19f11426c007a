"""Signals: what a machine has to decide on. A workflow's held events are stored as these too."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from queuety.values import Json, JsonObject


class Signal(Struct, omit_defaults=True):
    # `event` was sent to the run, `action` is an event that an action named, and `done` and
    # `error` are the other ways for an action to end.
    source: Literal["event", "action", "done", "error", "timer"]
    entry: int = 0  # where the event was received, or the step that named it began
    event: str | None = None
    payload: Json = None
    key: str | None = None  # the event's key, which is free again if the event is refused
    transition: str | None = None  # for a timer, its transition's stable id
    error: JsonObject | None = None  # of the action
    at_once: bool = False  # it came with `expect_state`, so it may not be held
    is_ordinary: bool = False  # it came as no interrupt, or has had to wait, so it never interrupts
    has_turn: bool = False  # a pause or a failure broke off its decision, so it goes first
    permanent: bool = False  # `retry` would only repeat the error
    cause: Signal | None = None  # for an error, the action's event whose transition failed
    at: float = 0  # when the event was sent, or the timer was due
