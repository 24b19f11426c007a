"""A timeline as it is stored: in pages, each a JSON list of the entries that one turn added."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Union

from msgspec import Raw, convert, structs, to_builtins
from msgspec.json import Decoder

from queuety.records import entries, inputs
from queuety.records.entries import Entry
from queuety.records.large_values import LARGE, MARK_BYTES, LargeValues, ValueSource, wrapped
from queuety.values import JsonObject, encode, loads

KINDS: list[type[Entry]] = [
    kind
    for module in (entries, inputs)
    for kind in vars(module).values()
    if isinstance(kind, type)
    and issubclass(kind, Entry)
    and kind.__module__ == module.__name__
    and kind.__struct_config__.tag != kind.__name__  # a base class has no tag of its own
]
# The fields that hold users' data, which `decode_packed` leaves for the reader to unpack.
PACKED_FIELDS = frozenset({"payload", "input", "output", "writes", "appended"})
_AnyEntry: Any = Union[*KINDS]
_BY_TAG = {kind.__struct_config__.tag: kind for kind in KINDS}
_decode_entry: Callable[[bytes], Entry] = Decoder(_AnyEntry).decode
split_page: Callable[[str], list[Raw]] = Decoder(list[Raw]).decode


def may_need_packing(text: bytes) -> bool:
    return len(text) >= LARGE or text.find(MARK_BYTES) >= 0  # `in` is slower on bytes


def encode_packed(page: list[Entry], values: LargeValues) -> bytes:
    """Large values go to `values`, and the page only refers to them."""
    texts = map(encode, page)
    return b"[%s]" % b",".join(
        encode(_packed(entry, values)) if may_need_packing(text) else text
        for entry, text in zip(page, texts, strict=True)
    )


def _packed(entry: Entry, values: LargeValues) -> Entry:
    packed = {
        name: values.pack(to_builtins(value) if type(value) is tuple else value)
        for name, value in structs.asdict(entry).items()
        if value and type(value) in (str, list, dict, tuple)
    }
    return structs.replace(entry, **packed)


def decode_entries(
    stored: Iterable[Raw], values: LargeValues, source: ValueSource | None
) -> Iterator[Entry]:
    """One at a time, since a page of them may refer to many versions of a large value."""
    for raw in stored:
        if MARK_BYTES in (text := bytes(raw)):
            yield as_entry({name: values.unpack(it, source) for name, it in loads(text).items()})
        else:
            yield _decode_entry(text)


def decode_packed(raw: Raw, values: LargeValues, source: ValueSource) -> Entry:
    """An entry whose `PACKED_FIELDS` are as stored, so that their large values are not read."""
    if MARK_BYTES not in (text := bytes(raw)):
        return _decode_entry(text)
    fields = loads(text)
    rest = {name: values.unpack(fields[name], source) for name in fields.keys() - PACKED_FIELDS}
    return as_entry(fields | rest)


def decode_0001_packed(raw: Raw) -> Entry:
    """Like `decode_packed`. Format 0001 packed nothing, so data that looks packed is wrapped."""
    fields = upgraded(loads(raw))
    if MARK_BYTES in bytes(raw):
        fields |= {name: wrapped(fields[name]) for name in fields.keys() & PACKED_FIELDS}
    return as_entry(fields)


def as_entry(fields: JsonObject) -> Entry:
    return convert(fields, _BY_TAG[fields["kind"]])  # a union would be analysed at each call


def upgraded(fields: JsonObject) -> JsonObject:
    """An entry of format 0001, where a call's success had the same kind as any other step's."""
    is_attempt = fields["kind"] == "step_completed" and "attempt" in fields
    return fields | {"kind": "attempt_succeeded"} if is_attempt else fields
