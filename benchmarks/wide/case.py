"""What a case is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from benchmarks.bench import Bench, seconds_of
from benchmarks.databases import Databases
from benchmarks.markdown import number

CHAIN_RUNS = 3000


@dataclass(frozen=True)
class Setting:
    databases: Databases
    kind: str
    scale: float

    def size(self, n: int) -> int:
        return max(2, round(n * self.scale))

    @contextmanager
    def bench(self) -> Iterator[Bench]:
        with self.databases.fresh(self.kind) as db, Bench(db) as bench:
            yield bench


@dataclass(frozen=True)
class Figure:
    what: str
    value: str
    target: str
    met: bool


def at_most(what: str, value: float, limit: float, unit: str) -> Figure:
    return Figure(what, f"{number(value)}{unit}", f"at most {limit:g}{unit}", value <= limit)


def ratio(
    what: str, value: float, base: float, unit: str, *, least: float = 0, most: float = 0
) -> Figure:
    """Give it either `least` or `most`."""
    times = value / base
    shown = f"{times:.2f}x ({number(value)} against {number(base)} {unit})"
    if least:
        return Figure(what, shown, f"at least {least:g}x", times >= least)
    return Figure(what, shown, f"at most {most:g}x", times <= most)


def median_ms(work: Callable[[], object], times: int) -> float:
    return median(seconds_of(work) for _ in range(times)) * 1000
