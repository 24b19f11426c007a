"""What each definition must come to. A run's payload is `{total: n}`, and no two share an n."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

GROUP_LIMIT, GROUPS = 2, 2


@dataclass(frozen=True)
class Kind:
    result: Callable[[int], object]
    results: int  # of handlers, guards aside
    status: str = "completed"
    starts: tuple[str, ...] = ()  # with the same n
    sends: tuple[tuple[str, dict[str, Any]], ...] = ()  # from outside, in order
    accepts: int = 0  # events


_REVIEW = (
    ("submit", {}),
    ("decide", {"approved": False, "by": 1000}),
    ("decide", {"approved": True, "by": 10}),
)

KINDS = {
    "chain": Kind(lambda n: n + 4, 5),
    "parallel": Kind(lambda n: [n + 2, n + 3, n + 4], 5),
    "fanout": Kind(lambda n: list(range(n, n + 6)), 7),
    "race": Kind(lambda n: n + 1, 2),
    "loop": Kind(lambda n: n + 3, 4),
    "parent": Kind(lambda n: n + 4, 1, starts=("chain",)),
    "waits": Kind(lambda n: n + 5, 2, sends=(("go", {"by": 5}),), accepts=1),
    "saga": Kind(lambda n: n + 1, 4, status="failed"),
    "limited": Kind(lambda n: n + 1, 2),
    "spawner": Kind(lambda n: n + 1, 2, starts=("waits",)),
    "flaky": Kind(lambda n: n + 2, 3),
    "review": Kind(lambda n: n + 11, 3, sends=_REVIEW, accepts=2),
}
