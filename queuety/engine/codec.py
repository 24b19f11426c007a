"""Reads the stored forms back. Only here are all the kinds of frame known."""

from collections.abc import Callable
from typing import Any, Union

from msgspec.json import Decoder

from queuety.engine.frame import Frame
from queuety.engine.interpreter import UnenteredFrame
from queuety.engine.run import Run
from queuety.engine.steps import FRAMES
from queuety.engine.steps.aside import FinishedFrame
from queuety.engine.steps.catch import CatchFrame
from queuety.records import position
from queuety.records.inputs import AnyInput
from queuety.records.position import Origin, Position, Unfinished

_AnyFrame: Any = Union[*FRAMES.values(), CatchFrame, FinishedFrame, UnenteredFrame]

decode_position: Callable[[str | bytes], Position[Frame]] = Decoder(Position[_AnyFrame]).decode
decode_unfinished: Callable[[bytes], Unfinished[Frame] | None] = Decoder(
    Unfinished[_AnyFrame] | None
).decode
decode_input: Callable[[str], AnyInput] = Decoder(AnyInput).decode
decode_strand = Run.decode_strand = Decoder(position.Strand[_AnyFrame]).decode


def decode_origin(position: str) -> Origin:
    return decode_position(position).origin
