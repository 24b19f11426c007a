"""The ids of strands. No other module takes one apart.

An id is the strand's place in its run's tree. A root is a plain word, such as `main`. A child adds
the ticket of its group and its own index: `main/7.2` is the third branch of the `parallel` that
entry 7 began, and `main/7#2` is the third item of such a `for_each`.
"""

import re
from typing import NamedTuple

MAIN = "main"  # a workflow's steps, or the action of a machine's state
GUARD = "guard"
TRANSITION = "transition"  # a transition's steps, which commit with it
COMPENSATING = "compensating"
CLEANUP = (COMPENSATING, "on_failure", "finally")
ITEM = "#"  # is in the id of an item, and of its descendants
WHOLE_RUN = ""  # stands in for a strand, where a timer belongs to none


class Membership(NamedTuple):
    """Where a branch or an item belongs."""

    parent: str
    group: int  # the ticket of its `parallel` or `for_each`
    number: int  # its place in that group, from 0


def branch_prefix(parent: str, group: int) -> str:
    """With an index after it, this is the id of a branch."""
    return f"{parent}/{group}."


def item_prefix(parent: str, group: int) -> str:
    """With an index after it, this is the id of an item."""
    return f"{parent}/{group}{ITEM}"


def descendant_prefix(strand: str) -> str:
    return f"{strand}/"


def parent_of(strand: str) -> str:
    """Empty for a root."""
    return strand.rpartition("/")[0]


def index_of(strand: str) -> int:
    return int(strand[max(strand.rfind("."), strand.rfind(ITEM)) + 1 :])


def written_order(strand: str) -> list[tuple[int, str]]:
    """A sort key that puts a strand's descendants before its later siblings."""
    return [(len(part), part) for part in re.split(f"[/.{ITEM}]", strand)]


def membership(strand: str) -> Membership:
    parent, _, last = strand.rpartition("/")
    group, index = last.replace(ITEM, ".").split(".")
    return Membership(parent, int(group), int(index))


def is_root(strand: str) -> bool:
    return "/" not in strand


def is_in_item(strand: str) -> bool:
    """Whether it is an item, or a descendant of one."""
    return ITEM in strand


def innermost_item(strand: str) -> str:
    """The item that it is, or is a descendant of. Empty if there is none."""
    while is_in_item(strand) and ITEM not in strand.rpartition("/")[2]:
        strand = parent_of(strand)
    return strand if is_in_item(strand) else ""


def item_indexes(strand: str) -> list[int]:
    """The index of each item that it is in, outermost first."""
    return [int(part.partition(ITEM)[2]) for part in strand.split("/") if ITEM in part]


def depth_of(strand: str) -> int:
    """How many groups it is in."""
    return strand.count("/")


def is_in_action(strand: str) -> bool:
    """Whether its writes reach the main strand, which those of an item never do."""
    return strand.startswith(MAIN) and not is_in_item(strand)


def is_cleanup(strand: str) -> bool:
    return strand.startswith(CLEANUP)
