"""Finds texts that must not be stored or shown, however they are escaped or encoded."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from math import ceil
from operator import eq

from queuety.values import Json, dumps

MASK = "***"
SHORTEST_IN_TEXT = 4  # anything shorter turns up inside other words by chance
SHORTEST_UNIQUE = 8  # anything shorter may be an ordinary word
# How far past a truncation a secret may reach. Linux allows no longer environment variable.
CUT_MARGIN = 128 * 1024

_SHORTEST_IN_BASE64 = 6
_NARROWEST_WRAP = 60  # encoders wrap base64 at 60, 64 or 76 columns
_FULL_LINE = re.compile(f"[A-Za-z0-9+/_-]{{{_NARROWEST_WRAP}}}")
_WRAP = re.compile(r"\s|\\{1,8}[rn]|%0[AD]")  # a line break, also escaped or turned into a space
_NUMBER_START = r"(?:(?<!\d)(?<!\d\.)|(?<=%\w\w)|(?<=\\u\w{4}))"  # an escape may end in a digit
_NUMBER_END = r"(?!\.?\d)"
_SHORTEST_CUT = 12
# Paths and URLs start like many harmless texts, so their starts alone aren't masked.
_PATH_OR_URL = re.compile(r"/|\w+://")
_MOST_BACKSLASHES = 8  # three layers of quoting turn one backslash into eight
_BACKSLASH = r"(?:\\|%(?:25)?5[Cc]|&\#92;)"
_AFTER_BACKSLASH = r"(?:(?<=\\)|(?<=5[Cc]))"
_SHORT_ESCAPES = {"\a": "a", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
# How shells, SQL and CSV write a quote inside quotes.
_QUOTINGS = (("'", r"'\\''"), ("'", "'\"'\"'"), ("'+", "'\"\\g<0>\"'"), ("'", "''"), ('"', '""'))
_CUT_MARKS = ("...", "…", "'", '"', ".\n", "\n")

Span = tuple[int, int]


@dataclass(frozen=True)
class _Pattern:
    """One text, with any of its punctuation escaped."""

    text: str
    before: str = ""
    after: str = ""
    is_secret: bool = False  # the secret itself, and not an encoding of it or a setting
    may_wrap: bool = False  # it is base64, which may have line breaks anywhere

    @cached_property
    def anchor(self) -> str:
        """The longest part that no escaping changes. Text without it needs no regex search."""
        return max(re.findall("[A-Za-z0-9]+", self.text), key=len, default="")

    @cached_property
    def regex(self) -> re.Pattern[str]:
        pieces = re.findall(r"(?s)(\\*)(.|\Z)", self.text)
        escaped = (_backslashes(len(run), char) + _character(char) for run, char in pieces)
        gap = f"(?:{_WRAP.pattern})*" if self.may_wrap else ""
        return re.compile(self.before + gap.join(filter(None, escaped)) + self.after)


@dataclass(frozen=True)
class Mask:
    """A set of texts to hide. All are searched in the original, so overlaps expose nothing."""

    patterns: frozenset[_Pattern] = frozenset()

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.patterns | other.patterns)

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def text(self, text: str) -> str:
        return _replace(text, self._spans(text))

    def message(self, text: str) -> str:
        """Masks a message, which may quote only the start or the end of a long secret."""
        spans = self._spans(text)
        for whole in self._long_secrets:
            if whole[:_SHORTEST_CUT] in text or whole[-_SHORTEST_CUT:] in text:
                spans += _cut_spans(text, whole)
        return _replace(text, spans)

    def value(self, value: Json) -> Json:
        likely = Mask(self._likely_in(dumps(value)))
        return likely._within(value) if likely else value

    def head(self, text: str, stop: int) -> str:
        """`text[:stop]`, without the start of anything that the cut would go through."""
        for begin, end in sorted(self._spans(text[: stop + CUT_MARGIN]), reverse=True):
            if begin < stop < end:
                stop = begin
        return text[:stop]

    def tail(self, text: str, start: int) -> str:
        """`text[start:]`, without the rest of anything that the cut would go through."""
        for begin, end in sorted(self._spans(text[: start + CUT_MARGIN])):
            if begin < start < end:
                start = end
        return text[start:]

    def lines_to_hold(self, last_line: str) -> int:
        """How many of the latest lines may hold wrapped base64 of a secret that has yet to end."""
        if not _FULL_LINE.fullmatch(last_line[-_NARROWEST_WRAP:]):
            return 0
        longest = max((len(each.text) for each in self.patterns if each.may_wrap), default=0)
        return ceil(longest / _NARROWEST_WRAP)

    @cached_property
    def _long_secrets(self) -> list[str]:
        secrets = (pattern.text for pattern in self.patterns if pattern.is_secret)
        return [it for it in secrets if len(it) > _SHORTEST_CUT and not _PATH_OR_URL.match(it)]

    def _likely_in(self, text: str) -> frozenset[_Pattern]:
        with_unwrapped = text + _WRAP.sub("", text)
        return frozenset(each for each in self.patterns if each.anchor in with_unwrapped)

    def _spans(self, text: str) -> list[Span]:
        likely = self._likely_in(text)
        return [match.span() for pattern in likely for match in pattern.regex.finditer(text)]

    def _within(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._within(item) for item in value]
        if isinstance(value, dict):
            return self._within_mapping(value)
        if type(value) in (int, float) and _secret(str(value)) in self.patterns:
            return MASK
        return value

    def _within_mapping(self, mapping: dict[str, Json]) -> Json:
        masked: dict[str, Json] = {}
        for key, item in mapping.items():
            name = self.text(key)
            while name != key and (name in masked or name in mapping):
                # Two keys that mask to the same text must stay distinct.
                name += "*"
            masked[name] = self._within(item)
        return masked


@lru_cache(maxsize=1024)
def secret_mask(secret: str) -> Mask:
    """A mask for a secret, also inside other words and in base64, unless it is very short."""
    whole = secret.strip()
    parts = (part for part in _parts(whole) if len(part) >= SHORTEST_IN_TEXT)
    patterns = [_secret(part) for part in parts]
    if 0 < len(whole) < SHORTEST_IN_TEXT:
        patterns.append(_whole_word(whole))
    return Mask(frozenset((*patterns, *_in_base64(whole))))


@lru_cache(maxsize=1024)
def setting_mask(setting: str) -> Mask:
    """A mask for a value that may be no secret: a short one only as a word, a tiny one never."""
    return Mask(
        frozenset(
            _Pattern(part) if len(part) >= SHORTEST_UNIQUE else _whole_word(part)
            for part in _parts(setting.strip())
            if len(part) >= SHORTEST_IN_TEXT
        )
    )


def union(masks: Iterable[Mask]) -> Mask:
    return Mask(frozenset(pattern for mask in masks for pattern in mask.patterns))


def _parts(text: str) -> set[str]:
    """The text and each of its lines, since a log takes a program's output line by line."""
    parts = {text, *(line.strip() for line in text.splitlines())}
    quoted = {re.sub(quote, written, part) for part in parts for quote, written in _QUOTINGS}
    return parts | {each.strip("'") for each in quoted - parts}


def _secret(text: str) -> _Pattern:
    return _Pattern(text, *_number_bounds(text), is_secret=True)


def _whole_word(text: str) -> _Pattern:
    before, after = _number_bounds(text)
    return _Pattern(text, rf"(?<!\w){before}", rf"(?!\w){after}")


def _number_bounds(text: str) -> tuple[str, str]:
    """Regex boundaries for a short number, whose digits turn up inside longer ones by chance."""
    is_short_number = text.isdecimal() and len(text) < SHORTEST_UNIQUE
    return (_NUMBER_START, _NUMBER_END) if is_short_number else ("", "")


def _in_base64(secret: str) -> Iterator[_Pattern]:
    """Patterns for a secret inside base64, as in Basic authentication, at each of 3 offsets."""
    data = secret.encode(errors="replace")
    if len(data) < _SHORTEST_IN_BASE64:
        data = b":" + data
    for offset in range(3):
        encoded = b64encode(bytes(offset) + data).decode()
        # The characters at either end also hold bits of the bytes around the secret.
        own = encoded[(0, 2, 3)[offset] : (offset + len(data)) * 8 // 6]
        before = "[A-Za-z0-9+/_-]?" if offset else ""
        after = "[A-Za-z0-9+/_-]?=?=?" if encoded.endswith("=") else ""
        if len(own) >= _SHORTEST_IN_BASE64:
            for spelling in (own, own.replace("+", "-").replace("/", "_")):
                yield _Pattern(spelling, before, after, may_wrap=True)


def _is_plain(char: str) -> bool:
    return not char or (char.isascii() and char.isalnum())


def _backslashes(count: int, before: str) -> str:
    """A regex for a run of backslashes, and those that may escape the character after them."""
    most = count * _MOST_BACKSLASHES + (0 if _is_plain(before) else _MOST_BACKSLASHES - 1)
    return f"{_BACKSLASH}{{{count},{most}}}" if most else ""


@lru_cache(maxsize=1024)
def _character(char: str) -> str:
    """The ways in which URLs, HTML, JSON, Python and shells write a character."""
    if _is_plain(char):
        return char
    data = char.encode(errors="surrogateescape")
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in data) + (r"|\+" if char == " " else "")
    entities = filter(None, (f"#0*{ord(char)}", f"#x0*{ord(char):x}", _ENTITIES.get(char)))
    escaped = f"{percent}|&(?:amp;)?(?:{'|'.join(entities)});|{_AFTER_BACKSLASH}{_escapes(char)}"
    literals = map(re.escape, {char, data.decode(errors="replace")})
    return f"(?:(?i:{escaped})|{'|'.join(literals)})"


def _escapes(char: str) -> str:
    """What may follow a backslash to stand for a character."""
    data, then = char.encode(errors="surrogateescape"), f"{_BACKSLASH}{{1,{_MOST_BACKSLASHES}}}"
    utf16 = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = {
        then.join(f"u{unit}" for unit in utf16),
        then.join(f"x{byte:02x}" for byte in data),
        then.join(f"{byte:03o}" for byte in data),
        f"x{ord(char):02x}",
        f"u{ord(char):08x}",
        _SHORT_ESCAPES.get(char),
    }
    return f"(?:{'|'.join(filter(None, escapes))})"


def _cut_spans(text: str, whole: str) -> Iterator[Span]:
    """Where text has a truncated secret: its start before a quote or `...`, or its end after."""
    yield from _cut_starts(f"{text}\n", whole, _CUT_MARKS)
    for start, end in _cut_starts(text[::-1], whole[::-1], ("...", "…")):
        yield len(text) - end, len(text) - start


def _cut_starts(text: str, whole: str, marks: tuple[str, ...]) -> Iterator[Span]:
    head, end = whole[:_SHORTEST_CUT], 0
    while (start := text.find(head, end)) >= 0:
        end = start + sum(takewhile(bool, map(eq, whole, text[start : start + len(whole)])))
        if text.startswith(marks, end) or text.startswith(marks, end - 1):
            yield start, end


def _replace(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
