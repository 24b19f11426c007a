"""Jinja2's filters that put things in order, with the order that `ordering` defines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import InvalidOperation
from itertools import groupby
from typing import Any, NamedTuple

from jinja2 import Environment, pass_environment
from jinja2.filters import ignore_case, make_attrgetter

from queuety.definitions.templates.ordering import sort_keys
from queuety.definitions.templates.wording import describe


class Group(NamedTuple):
    grouper: Any
    list: list[Any]

    def __repr__(self) -> str:
        return repr(tuple(self))


@pass_environment
def sort(
    environment: Environment,
    value: Iterable[Any],
    reverse: bool = False,
    case_sensitive: bool = False,
    attribute: Any = None,
) -> list[Any]:
    items = list(value)
    paths = attribute.split(",") if isinstance(attribute, str) else [attribute]
    columns = [_column(environment, items, path) for path in paths]
    keys = list(zip(*[sort_keys(column, case_sensitive) for column in columns], strict=True))
    return [items[at] for at in _arrange(sorted, keys, columns, reverse=reverse)]


def dictsort(
    value: Mapping[Any, Any], case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> list[tuple[Any, Any]]:
    if by not in ("key", "value"):
        raise ValueError("dictsort goes by 'key' or by 'value'")
    if not isinstance(value, Mapping):
        raise TypeError(f"dictsort needs a mapping, not {describe(value)}")
    pairs, column = list(value.items()), list(value if by == "key" else value.values())
    keys = sort_keys(column, case_sensitive)
    return [pairs[at] for at in _arrange(sorted, keys, [column], reverse=reverse)]


def extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    """The filter `min` or `max`, given Python's function of that name."""

    @pass_environment
    def pick(
        environment: Environment, value: Any, case_sensitive: bool = False, attribute: Any = None
    ) -> Any:
        if not (items := list(value)):
            return environment.undefined(f"an empty list has no {choose.__name__}")
        column = _column(environment, items, attribute)
        return items[_arrange(choose, sort_keys(column, case_sensitive), [column])]

    return pick


@pass_environment
def group_by(
    environment: Environment,
    value: Iterable[Any],
    attribute: Any,
    default: Any = None,
    case_sensitive: bool = False,
) -> list[Group]:
    items = list(value)
    column = _column(environment, items, attribute, default)
    keys = sort_keys(column, case_sensitive)
    labels = column if case_sensitive else list(map(ignore_case, column))
    return [
        Group(column[members[0]], [items[at] for at in members])
        for _, tied in groupby(_arrange(sorted, keys, [column]), keys.__getitem__)
        for members in _split_by_label(list(tied), labels)
    ]


def _split_by_label(positions: list[int], labels: list[Any]) -> Iterable[list[int]]:
    """`1.0` and `1.00` are tied in order, but as texts they differ and so make two groups."""
    while positions:
        first, *others = positions
        yield [first, *(at for at in others if labels[at] == labels[first])]
        positions = [at for at in others if labels[at] != labels[first]]


def _column(
    environment: Environment, items: list[Any], attribute: Any, default: Any = None
) -> list[Any]:
    if attribute is None:
        return items
    return list(map(make_attrgetter(environment, attribute, default=default), items))


def _arrange(
    function: Callable[..., Any], keys: Sequence[Any], columns: list[list[Any]], **options: Any
) -> Any:
    """Applies `sorted`, `min` or `max` to the positions of the keys."""
    try:
        return function(range(len(keys)), key=keys.__getitem__, **options)
    except (TypeError, InvalidOperation):  # comparing a decimal NaN raises InvalidOperation
        kinds = dict.fromkeys(describe(value) for column in columns for value in column)
        raise TypeError(f"these values can't be put in order: {', '.join(kinds)}") from None
