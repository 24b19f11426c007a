"""Places boxes in rows, so that edges point down and seldom cross (Sugiyama's method).

An edge gets a box of its own in each row that it passes. Nodes take only the even rows, which
leaves every edge at least one box, for its label.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean

MOST_BOXES = 20_000
_ACROSS, _DOWN, _MARGIN = 20, 17, 16
_SWEEPS = 8


class TooLarge(Exception):
    """The diagram would be unreadable, and would take long to lay out."""


@dataclass(eq=False)
class Box:
    width: float = 0
    height: float = 0
    right_margin: float = 0  # room to keep free on its right
    x: float = 0  # of its centre
    y: float = 0
    above: list["Box"] = field(default_factory=list)
    below: list["Box"] = field(default_factory=list)


Link = tuple[Box, Box, Box]  # source, target and label


def lay_out(nodes: Sequence[Box], links: Sequence[Link]) -> tuple[list[list[Box]], float, float]:
    """Moves the boxes. Gives each link's boxes from source to target, and the size of it all."""
    ranks = _ranks(nodes, links)
    if sum(abs(ranks[source] - ranks[target]) for source, target, _ in links) > MOST_BOXES:
        raise TooLarge
    rows: list[list[Box]] = [[] for _ in range(max(ranks.values()) + 1)]
    for node in nodes:
        rows[ranks[node]].append(node)
    routes = [_route(link, ranks, rows) for link in links]
    _order(rows)
    return routes, _place_across(rows), _place_down(rows)


def _ranks(nodes: Sequence[Box], links: Sequence[Link]) -> dict[Box, int]:
    """Each node's row. A link that closes a cycle counts as pointing the other way."""
    finished = _finishing_order(nodes, links)
    before: dict[Box, list[Box]] = {node: [] for node in nodes}
    for link in links:
        lower, upper = sorted(link[:2], key=finished.__getitem__)
        before[lower].append(upper)
    ranks: dict[Box, int] = {}
    for node in TopologicalSorter(before).static_order():
        ranks[node] = max((ranks[each] + 2 for each in before[node]), default=0)
    for node in nodes[1:]:
        if not before[node]:  # nothing leads to it, so it moves down to where it leads
            targets = (ranks[target] for source, target, _ in links if source is node)
            ranks[node] = min(targets, default=2) - 2
    return ranks


def _finishing_order(nodes: Sequence[Box], links: Sequence[Link]) -> dict[Box, int]:
    """The order in which a depth-first search finishes the nodes."""
    after = defaultdict(list)
    for source, target, _ in links:
        after[source].append(target)
    finished: dict[Box, int] = {}
    seen, stack = set(), [(node, False) for node in reversed(nodes)]
    while stack:
        node, is_done = stack.pop()
        if is_done:
            finished[node] = len(finished)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(after[node]))]
    return finished


def _route(link: Link, ranks: dict[Box, int], rows: list[list[Box]]) -> list[Box]:
    source, target, label = link
    step = 1 if ranks[source] < ranks[target] else -1
    passed = range(ranks[source] + step, ranks[target], step)
    route = [source, label, *(Box() for _ in passed[1:]), target]
    for rank, box in zip(passed, route[1:-1], strict=True):
        rows[rank].append(box)
    for upper, lower in pairwise(route[::step]):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _order(rows: list[list[Box]]) -> None:
    """Each row is sorted by where its neighbours are, going down and up by turns."""
    for row in rows:
        _number(row)
    for sweep in range(_SWEEPS + 1):
        for row in rows[:: -1 if sweep % 2 else 1]:
            row.sort(key=lambda box: _middle(box, box.below if sweep % 2 else box.above))
            _number(row)


def _number(row: list[Box]) -> None:
    for place, box in enumerate(row):
        box.x = place - len(row) / 2


def _middle(box: Box, neighbours: list[Box]) -> float:
    return fmean([each.x for each in neighbours]) if neighbours else box.x


def _place_across(rows: list[list[Box]]) -> float:
    for sweep in range(_SWEEPS + 1):
        for row in rows[:: -1 if sweep % 2 else 1]:
            _spread(row, [_middle(box, box.below if sweep % 2 else box.above) for box in row])
    boxes = [box for row in rows for box in row]
    left = min(box.x - box.width / 2 for box in boxes) - _MARGIN
    for box in boxes:
        box.x -= left
    return max(box.x + box.width / 2 + box.right_margin for box in boxes) + _MARGIN


def _spread(row: list[Box], targets: list[float]) -> None:
    """Put each box as near its target x as it can be. Boxes that would overlap move together."""
    gaps = ((a.width + b.width) / 2 + a.right_margin + _ACROSS for a, b in pairwise(row))
    offsets = list(accumulate(gaps, initial=0.0))
    blocks: list[tuple[float, int]] = []  # each one's shift, and its number of boxes
    for target, offset in zip(targets, offsets, strict=False):
        shift, count = target - offset, 1
        while blocks and blocks[-1][0] > shift:
            other, more = blocks.pop()
            shift, count = (shift * count + other * more) / (count + more), count + more
        blocks.append((shift, count))
    shifts = (shift for shift, count in blocks for _ in range(count))
    for box, offset, shift in zip(row, offsets, shifts, strict=False):
        box.x = offset + shift


def _place_down(rows: list[list[Box]]) -> float:
    top: float = _MARGIN
    for row in rows:
        height = max((box.height for box in row), default=0)
        for box in row:
            box.y = top + height / 2
            if not box.width:
                box.height = height  # an edge runs straight past its neighbours
        top += height + _DOWN
    return top - _DOWN + _MARGIN
