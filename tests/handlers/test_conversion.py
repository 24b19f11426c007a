import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID

import msgspec
import pydantic
import pytest

from queuety.errors import BadArgument
from queuety.handlers.conversion import converter
from queuety.values import to_json

T = TypeVar("T")
DAY = date(2027, 1, 2)


class Color(Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal


@dataclass
class TaxedLine:
    price: Decimal
    tax: Decimal


@dataclass(frozen=True)
class Order:
    lines: list[Line | TaxedLine]
    parent: "Order | None" = None
    note: str = None
    extra: "NotImported" = 0  # noqa: F821
    count: int = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "count", len(self.lines))


@dataclass
class Page(Generic[T]):
    first: T
    rest: list[T]


class User(pydantic.BaseModel, strict=True):
    born: date = pydantic.Field(alias="bornOn")


class Point(NamedTuple):
    x: int
    day: date


class Visit(TypedDict):
    day: NotRequired[date]


class Tree(TypedDict):
    children: list["Tree"]


class Renamed(msgspec.Struct, rename="camel"):
    due_on: date


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Color, Color.RED),
        (Literal[Color.RED], Color.RED),
        (datetime, datetime(2027, 1, 2, 3, 4, 5, 6, UTC)),
        (datetime, datetime(2027, 1, 2)),
        (time, time(9, 30)),
        (NewType("Id", UUID), UUID(int=7)),
        (Decimal, Decimal("1.10")),
        (Path, Path("a/b")),
        (Path | str, Path("a")),
        (Path | None, None),
        (datetime | date, DAY),
        (Decimal | float, 1.5),
        (tuple, (1, [2])),
        (tuple[date, int], (DAY, 1)),
        (tuple[date, ...], (DAY, DAY, DAY)),
        (Sequence[date], [DAY]),
        (Mapping[Color, list[date]], {Color.RED: [DAY]}),
        (Point, Point(1, DAY)),
        (Visit, {"day": DAY, "other": 1}),
        (Renamed, Renamed(DAY)),
        (Page[date], Page(DAY, [DAY])),
        (list[User | Line], [Line(Decimal(1)), User(bornOn=DAY)]),
        (Order, Order([TaxedLine(Decimal(1), Decimal(2))], Order([Line(Decimal(3))]))),
    ],
)
def test_it_inverts_to_json(annotation, value):
    assert repr(converter(annotation, "x")(to_json(value))) == repr(value)


def test_a_list_fills_a_set():
    assert converter(set[date], "x")(["2027-01-02"] * 2) == {DAY}


@pytest.mark.parametrize(
    "annotation",
    [Any, int, str | None, list, dict[str, list[int]], Literal["a"], Tree, Callable[[date], int]],
)
def test_plain_json_needs_no_conversion(annotation):
    assert converter(annotation, "x") is None


@pytest.mark.parametrize(
    ("annotation", "value", "path", "reason"),
    [
        (date, "soon", "x", "date"),
        (Color, "blue", "x", "'blue'"),
        (Path, 3, "x", "int"),
        (Line, {}, "x", "'price'"),
        (Line, [], "x", "Expected `object`"),
        (list[date], "2027", "x", "Expected `array`"),
        (tuple[int, int], [1], "x", "Expected 2 items, got 1"),
        (Order, {"lines": [{"price": "1"}, {"price": "?"}]}, "x.lines[1].price", "decimal"),
        (dict[str, User], {"a b": {"bornOn": "?"}}, "x['a b'].bornOn", "date"),
    ],
)
def test_a_misfit_gives_its_path(annotation, value, path, reason):
    with pytest.raises(BadArgument, match=f"^{re.escape(path)} doesn't fit .*{reason}"):
        converter(annotation, "x")(value)
