"""JSON that is too large to hold, written and read an item at a time."""

import json
import re
from codecs import getincrementaldecoder
from collections import Counter
from collections.abc import Generator, Iterator
from typing import IO, Any, NoReturn

import msgspec

from queuety.values import Json, JsonObject, encode

_CHUNK_BYTES = 256 * 1024
_SPACE = re.compile(r"[ \t\r\n]*")


class StreamedObject(dict[str, Any]):
    """A mapping that holds iterators, which are written as lists."""


def json_chunks(value: object, indent: int = 0) -> Generator[bytes, None, None]:
    """The JSON of a value, in which an iterator stands for a list. With no indent it is compact."""
    pieces, size = [], 0
    for piece in _pieces(value, indent, b"\n" if indent else b""):
        pieces.append(piece)
        if (size := size + len(piece)) >= _CHUNK_BYTES:
            yield b"".join(pieces)
            pieces, size = [], 0
    yield b"".join(pieces)


def _pieces(value: object, indent: int, margin: bytes) -> Iterator[bytes]:
    """`margin` is what begins a line at this depth."""
    if isinstance(value, StreamedObject):
        colon = b": " if indent else b":"
        brackets, items = b"{}", ((encode(key) + colon, item) for key, item in value.items())
    elif isinstance(value, Iterator):
        brackets, items = b"[]", ((b"", item) for item in value)
    else:
        text = encode(value)
        yield msgspec.json.format(text, indent=indent).replace(b"\n", margin) if indent else text
        return
    inner, lead = margin + b" " * indent, brackets[:1]
    for label, item in items:
        yield lead + inner + label
        yield from _pieces(item, indent, inner)
        lead = b","
    yield margin + brackets[1:] if lead == b"," else brackets


class Unacceptable(ValueError):
    """Text that Python's JSON parser accepts and we refuse, such as NaN or a repeated key."""


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise Unacceptable(f"repeats the key {key!r:.60}. Keep one of them.")
    return mapping


def _refuse_constant(word: str) -> NoReturn:
    raise Unacceptable(f"holds {word}, which is not JSON. Write null or text instead.")


STRICT = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)


class ObjectReader:
    """Reads a file that holds one JSON object, in UTF-8. Bad text raises `ValueError`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._decoder = file, getincrementaldecoder("utf-8-sig")()
        self._text, self._at, self._dropped = "", 0, 0

    def members(self) -> Iterator[tuple[str, Json | Iterator[Json]]]:
        """Each key with its value. A list comes as an iterator, to use up before the next key."""
        keys = set()
        for _ in self._places("{", "}"):
            if not isinstance(key := self._value(), str):
                self._refuse("a key")
            if key in keys:
                raise Unacceptable(f"repeats the key {key!r:.60}. Keep one of them.")
            keys.add(key)
            self._expect(":")
            is_list = self._peek() == "["
            yield key, (self._value() for _ in self._places("[", "]")) if is_list else self._value()
        if self._peek():
            self._refuse("the end")

    def _places(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each item between two brackets."""
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _value(self) -> Json:
        self._peek()
        while True:
            try:
                value, end = STRICT.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > len(self._text) - 16 or "Unterminated" in error.msg
                if not (may_be_cut and self._read_more()):
                    self._at = error.pos
                    self._refuse("valid JSON")
            else:
                # A number at the end of what was read may go on, as `1` does in `1e5`.
                if end < len(self._text) - 2 or not self._read_more():
                    self._at = end
                    return value

    def _expect(self, sign: str) -> None:
        if self._peek() != sign:
            self._refuse(repr(sign))
        self._at += 1

    def _peek(self) -> str:
        """The next character that is not white space, or none at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """Reads as much again as is left, so that a long value is parsed only a few times."""
        if not (data := self._file.read(max(_CHUNK_BYTES, len(self._text) - self._at))):
            return False
        self._dropped += self._at
        self._text, self._at = self._text[self._at :] + self._decoder.decode(data), 0
        return True

    def _refuse(self, expected: str) -> NoReturn:
        found = repr(rest) if (rest := self._text[self._at : self._at + 20]) else "the end"
        place = f"character {self._dropped + self._at + 1:,}"
        raise ValueError(f"{expected} was expected at {place}, and there is {found}")
