"""Paged lists and layers against a list and a dict, stored and read back at random moments."""

from random import Random

import pytest
from msgspec.json import decode

from queuety.records.paged_list import PagedList
from queuety.records.parts import INLINE_BYTES, MOST_CACHED, PartMissing, Parts
from queuety.records.state import Delta, Layer, StateView
from queuety.values import dumps, encode


class Store(dict):
    reads = 0

    def read_parts(self, run_id, keys):
        self.reads += len(keys)
        return [(key, self[key]) for key in keys if key in self]

    def list_parts(self, run_id, prefix):
        return [key for key in self if key.startswith(prefix)]

    def scan_parts(self, run_id, prefix):
        return [(key, self[key]) for key in self.list_parts(run_id, prefix)]

    def commit(self, parts):
        for key, value in parts.changed.items():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = dumps(value)
        parts.stored()


def view(parts, layers):
    return StateView([delta for layer in layers for delta in layer.deltas(parts)], None)


def text(random):
    return f"{random.randrange(10**6)}:" + "x" * random.choice([0, 300, 1500, 5000])


@pytest.mark.parametrize("seed", range(12))
def test_a_paged_list_is_a_list(seed):
    random, store = Random(seed), Store()
    parts, paged, plain = Parts("r", store), PagedList("p"), []
    for _ in range(150):
        match random.choices(["add", "take", "many", "store", "clear"], [10, 6, 1, 3, 0.2])[0]:
            case "add":
                plain.append(text(random))
                assert paged.append(parts, plain[-1]) == len(encode(plain[-1]))
            case "take":
                digit, newest = random.choice(["", "1", "5"]), random.random() < 0.5
                fits = [each for each in plain if each.startswith(digit)] or [None]
                wanted = fits[-1 if newest else 0]
                assert paged.take(parts, lambda it, d=digit: it.startswith(d), newest) == wanted
                plain = [each for each in plain if each != wanted]
            case "many":
                count = random.randrange(8)
                assert paged.take_many(parts, count) == plain[:count]
                del plain[:count]
            case "store":
                store.commit(parts)
                assert set(store) == {f"page:p:{n}" for n in range(paged.first, paged.end)}
                assert None not in parts.loaded.values()
                assert "[]" not in [store.get(f"page:p:{n}") for n in (paged.first, paged.end - 1)]
                parts, paged = Parts("r", store), decode(encode(paged), type=PagedList)
            case "clear":
                paged.clear(parts)
                plain.clear()
        assert (list(paged.read(parts)), len(paged)) == (plain, len(plain))
        assert len(paged.tail) <= INLINE_BYTES


@pytest.mark.parametrize("seed", range(12))
def test_a_layer_is_a_dict_and_its_snapshots_stay_as_they_were(seed):
    random, store = Random(seed), Store()
    parts, layer, plain, snapshots = Parts("r", store), Layer(), {}, []
    for number in range(120):
        writes, dropped = {random.choice("abcdef"): text(random)}, random.sample("abcdef", 1)
        if random.random() < 0.8 or dropped[0] in writes:
            dropped = []
        layer.apply(Delta(writes, tuple(dropped)))
        plain = {key: value for key, value in (plain | writes).items() if key not in dropped}
        layer.spill(parts, f"segment:{number}")
        if seed % 2 and random.random() < 0.1:
            snapshots.append((layer.snapshot(), plain))
        store.commit(parts)
        parts = Parts("r", store)
        seen = view(parts, [layer])
        assert (dict(seen), len(seen), layer.flattened(parts).writes) == (plain, len(plain), plain)
        assert not any(key in seen for key in set("abcdef") - set(plain))
        assert layer.most_bytes() >= len(encode(plain))
        assert len(layer.segments) <= 4
        assert layer.size == (len(encode(layer.writes)) if layer.size else 0)
    assert [dict(view(parts, [each])) for each, _ in snapshots] == [was for _, was in snapshots]
    kept = [layer, *(each for each, _ in snapshots)]
    assert set(store) == {segment.key for each in kept for segment in each.segments}


def test_discarding_a_snapshot_keeps_the_segments_that_its_layer_still_has():
    parts, layer = Parts("r", None), Layer({"a": "x" * 9000})
    layer.spill(parts, "segment:1")
    snapshot = layer.snapshot()
    snapshot.discard(parts, keep=layer.segments)
    assert view(parts, [layer])["a"] == "x" * 9000
    layer.apply(Delta({"a": "y" * 9000}))
    layer.spill(parts, "segment:2")
    assert [key for key, value in parts.changed.items() if value] == ["segment:2"]


def test_a_part_that_comes_and_goes_in_one_turn_is_never_written():
    store = Store(old="1")
    parts = Parts("r", store)
    parts.add("new", 2)
    parts.drop("new")
    parts.drop("old")
    parts.add("old", 3)
    parts.drop("old")
    assert parts.changed == {"old": None}
    with pytest.raises(PartMissing):
        parts.get("old")


def test_walking_parts_reads_little_more_than_is_taken():
    store = Store({f"s{n}": str(n) for n in range(200)} | {"other": "0"})
    parts = Parts("r", store)
    parts.drop("s1")
    parts.put("s200", 200)
    walk = parts.walk("s", int)
    assert ([next(walk), next(walk)], store.reads) == ([0, 2], 3)
    assert list(walk) == list(range(3, 201))
    assert sorted(parts.scan("s19", int)) == [19, *range(190, 200)]


def test_a_run_in_memory_keeps_only_its_segments_of_too_many_parts():
    parts = Parts("r", None)
    for number in range(MOST_CACHED - 1):
        parts.put(f"strand:{number}", number)
    parts.put("segment:1", {})
    parts.stored()
    assert len(parts.loaded) == MOST_CACHED
    parts.put("one more", 1)
    parts.stored()
    assert parts.loaded == {"segment:1": {}}
