"""Makes data safe and short enough for a terminal."""

import re
import unicodedata
from itertools import islice

from queuety.values import Json, dumps

# What a terminal would obey: controls, line separators and marks that reorder text. Lone
# surrogates are here because they can't be encoded, and the last two because XML can't hold them.
_BEYOND_ASCII = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_UNSAFE = re.compile(f"[\x00-\x1f{_BEYOND_ASCII}]")
_UNSAFE_IN_JSON = re.compile(f"[{_BEYOND_ASCII}]")


def escape(value: object) -> str:
    """A value's text on one line, with each control character spelt out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def reveal(text: str) -> str:
    """Like `escape`, but also spells out invisible characters, such as a no-break space."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def escape_lines(value: object) -> str:
    return "\n".join(lines_of(value))


def lines_of(value: object) -> list[str]:
    lines = re.split(r"\r?\n", str(value).rstrip("\r\n"))
    return [escape(line.expandtabs(4)) for line in lines]


def escape_json(text: str) -> str:
    """JSON text of the same value, with the characters escaped that a terminal would obey."""
    if text.isascii() and "\x7f" not in text:  # much quicker than the search
        return text
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def width(text: str) -> int:
    """The width of text in a terminal's cells."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def shorten(text: str, cells: int, mark: str = "...") -> str:
    if len(text) <= 2 * cells and width(text) <= cells:
        return text
    text = text[:cells]
    while text and width(text) > cells - len(mark):
        text = text[:-1]
    return text + mark


def preview(value: Json, cells: int = 200) -> str:
    return shorten(escape_json(dumps(_beginning(value, 2 * cells + 1))), cells)


def _beginning(value: Json, length: int) -> Json:
    """A value whose JSON starts with the same `length` characters, however large this one is."""
    if isinstance(value, dict):
        return {
            key: _beginning(item, length) for key, item in islice(value.items(), length // 4 + 1)
        }
    if isinstance(value, list):
        return [_beginning(item, length) for item in value[: length // 2 + 1]]
    return value[:length] if isinstance(value, str) else value


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
