"""A list of any length whose cost per change stays small: full pages are stored apart."""

from collections.abc import Callable, Iterator

from msgspec import Raw, Struct

from queuety.records.parts import Parts
from queuety.values import Json, encode, loads

_EMPTY = Raw()
_PAGE_BYTES = 1024  # small, as each restore point repeats the page that is being filled


class PagedList(Struct, omit_defaults=True):
    key: str  # unique in its run; the keys of its pages are made from this
    count: int = 0
    first: int = 0  # the pages stored apart are range(first, end)
    end: int = 0
    # The newest values, which don't fill a page yet. As JSON, they are quick to write.
    tail: Raw = _EMPTY

    def __len__(self) -> int:
        return self.count

    def append(self, parts: Parts, value: Json) -> int:
        """Returns the value's size."""
        text = encode(value)
        tail = b"%s,%s]" % (memoryview(self.tail)[:-1], text) if self.tail else b"[%s]" % text
        self.count += 1
        if len(tail) > _PAGE_BYTES:
            parts.put(self._page_key(self.end), loads(tail))
            self.end, self.tail = self.end + 1, _EMPTY
        else:
            self.tail = Raw(tail)
        return len(text)

    def extend(self, parts: Parts, values: list[Json]) -> None:
        for value in values:
            self.append(parts, value)

    def read(self, parts: Parts) -> Iterator[Json]:
        for number in range(self.first, self.end + 1):
            yield from self._page(parts, number)

    def take(
        self, parts: Parts, wanted: Callable[[Json], bool] | None = None, newest: bool = False
    ) -> Json:
        """Remove the oldest (or newest) value that is wanted, and return it or None."""
        direction = -1 if newest else 1
        for number in range(self.first, self.end + 1)[::direction]:
            page = self._page(parts, number)
            for index in range(len(page))[::direction]:
                if wanted is None or wanted(page[index]):
                    value = page.pop(index)
                    self.count -= 1
                    self._changed(parts, number, page)
                    return value
        return None

    def take_many(self, parts: Parts, count: int) -> list[Json]:
        """Remove the oldest values."""
        taken: list[Json] = []
        while len(taken) < count and self.count:
            page, wanted = self._page(parts, self.first), count - len(taken)
            taken += page[:wanted]
            self.count -= min(wanted, len(page))
            del page[:wanted]
            self._changed(parts, self.first, page)
        return taken

    def clear(self, parts: Parts) -> None:
        for number in range(self.first, self.end):
            parts.drop(self._page_key(number))
        self.count = self.first = self.end = 0
        self.tail = _EMPTY

    def _changed(self, parts: Parts, number: int, page: list[Json]) -> None:
        if number == self.end:
            self.tail = Raw(encode(page)) if page else _EMPTY
            return
        parts.put(self._page_key(number), page)
        while self.first < self.end and not self._page(parts, self.first):
            parts.drop(self._page_key(self.first))
            self.first += 1
        while self.first < self.end and not self._page(parts, self.end - 1):
            self.end -= 1
            parts.drop(self._page_key(self.end))

    def _page(self, parts: Parts, number: int) -> list[Json]:
        is_tail = number == self.end
        page: list[Json] = (
            loads(self.tail or b"[]") if is_tail else parts.get(self._page_key(number))
        )
        return page

    def _page_key(self, number: int) -> str:
        return f"page:{self.key}:{number}"
