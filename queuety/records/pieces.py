"""Pieces: the rows that a large value is stored in. Each is a value, or a change to another."""

from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from queuety.values import Json, dumps, encode, loads

Span = tuple[int, int]  # the start and the end of a slice


class Piece(NamedTuple):
    id: str  # a hash of the rest
    base: str | None  # the piece of the value that it changes
    content: str  # as JSON, the text or the items that it adds after those of its base
    layout: str | None  # as JSON, the `Span`s of all those items that it keeps; null for all

    @property
    def is_intact(self) -> bool:
        return self.id == _digest(self.base, self.content, self.layout)


class Edit(NamedTuple):
    """What makes one list or mapping out of another."""

    added: Json
    layout: list[Span]


def new_piece(base: str | None, content: Json, layout: list[Span] | None = None) -> Piece:
    texts = base, dumps(content), None if layout is None else dumps(layout)
    return Piece(_digest(*texts), *texts)


def _digest(base: str | None, content: str, layout: str | None) -> str:
    return sha256(f"{base or ''}:{layout or ''}:{content}".encode()).hexdigest()[:32]


def items_of(value: Json) -> list[Any]:
    """A mapping's items are its pairs."""
    return list(value.items() if type(value) is dict else value)


def edit_between(old: Json, new: Json) -> Edit:
    """Items are compared as JSON, since in Python 1 equals both true and 1.0."""
    old_texts, added = list(map(encode, items_of(old))), list[Any]()
    places = {text: place for place, text in reversed(list(enumerate(old_texts)))}
    layout: list[Span] = []
    end = -1
    for item in items_of(new):
        text = encode(item)
        place = end if 0 <= end < len(old_texts) and old_texts[end] == text else places.get(text)
        if place is None:
            place = len(old_texts) + len(added)
            added.append(item)
        start = layout.pop()[0] if place == end else place
        layout.append((start, end := place + 1))
    return Edit(type(new)(added), layout)


def assemble(base: Json, pieces: list[Piece], contents: list[Json]) -> Json:
    """Apply pieces in order, given their contents. `base` is None if the first has no base."""
    values = contents if base is None else [base, *contents]
    kind = type(values[0])
    if len(values) == 1 or kind is str:
        return "".join(values) if kind is str else values[0]
    items = [] if base is None else items_of(base)
    for piece, content in zip(pieces, contents, strict=True):
        items += items_of(content)
        if piece.layout:
            items = list(chain.from_iterable(items[at:end] for at, end in loads(piece.layout)))
    return kind(items)
