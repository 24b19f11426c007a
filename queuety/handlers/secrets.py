"""`env` for one call: it remembers what was read, so that those values can be masked."""

import os
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus
from weakref import WeakValueDictionary

from queuety.values import Json, dumps, printable

MASK = "***"

in_use: WeakValueDictionary[int, "Secrets"] = WeakValueDictionary()


def mask_all(text: str) -> str:
    """For text from a thread that a handler started, where it is not known whose it is."""
    for reference in in_use.valuerefs():
        if (secrets := reference()) is not None:
            text = secrets.mask(text)
    return text


class Secrets(Mapping[str, str]):
    def __init__(self) -> None:
        self._spellings: list[str] = []
        in_use[id(self)] = self

    def __getitem__(self, name: str) -> str:
        value = os.environ[name]
        self.add(value)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(os.environ)

    def __len__(self) -> int:
        return len(os.environ)

    def add(self, secret: str) -> None:
        """Also hide the ways in which it may get printed, and each of its lines."""
        text = printable(secret)
        escaped = (repr(text)[1:-1], repr(text.encode())[2:-1], dumps(text)[1:-1])
        lines = (line.strip() for line in text.splitlines())
        found = {text, *escaped, quote(text), quote(text, safe=""), quote_plus(text), *lines}
        self._spellings = sorted({*self._spellings, *found} - {""}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.mask(key): self.mask_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask_value(item) for item in value]
        return self.mask(value) if isinstance(value, str) else value
