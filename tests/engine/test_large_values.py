"""Large values against plain ones, stored and read back with and without a cache."""

from random import Random

import pytest

from queuety.errors import NotJson, ValueUnreadable
from queuety.records.large_values import LARGE, MARK, LargeValues, Ref
from queuety.values import MAX_DEPTH, check_depth, encode, loads


class Table(dict):
    rows_read = 0

    def read_pieces(self, run_id, ids, with_bases):
        found = [self[id] for id in ids if id in self]
        for piece in found if with_bases else ():
            found += [self[piece.base]] if piece.base else []
        self.rows_read += len(found)
        return found

    def commit(self, values):
        self.update((piece.id, piece) for piece in values.take_unwritten())

    @property
    def size(self):
        return sum(len(piece.content) for piece in self.values())


def leaf(random):
    lookalikes = [{MARK: "0" * 32, "size": 9}, {MARK: [1]}, {MARK: {MARK: None}}, MARK]
    text = random.choice('aé"\\\n𝄞') * random.choice([1, 700, 3000])
    return random.choice([0, 1, 1.0, True, None, 10**2500, text, [], {}, *lookalikes])


def edited(random, value, depth=0):
    """A new value that is much like the old, as a handler would return it."""
    choice = random.random()
    if isinstance(value, list | dict) and value and choice < 0.3 and depth < 4:
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = edited(random, value[key], depth + 1)
        return value
    if isinstance(value, list):
        place = random.choice([len(value), len(value), random.randint(0, len(value))])
        return [*value[choice > 0.9 : place], leaf(random), *value[place:]]
    if isinstance(value, dict):
        more = {**value, random.choice([MARK, f"k{choice}"]): leaf(random)}
        return dict(sorted(more.items())) if choice > 0.7 else more
    return value + "more" if isinstance(value, str) else leaf(random)


@pytest.mark.parametrize("seed", range(30))
def test_every_version_comes_back_as_it_was(seed):
    random, table, values = Random(seed), Table(), LargeValues("r")
    value, versions = random.choice([[], {}, {"n": 0, "chat": {"said": []}}, "x" * LARGE]), []
    for _ in range(60):
        value = loads(encode(edited(random, value)))
        versions.append((encode(value), encode(values.pack(value))))
        if random.random() < 0.3:
            table.commit(values)
            values = random.choice([values, LargeValues("r")])
    table.commit(values)
    for reader in (values, LargeValues("r")):
        for text, packed in random.sample(versions, len(versions)):
            assert encode(reader.unpack(loads(packed), table)) == text
            assert len(packed) < 2 * LARGE


@pytest.mark.parametrize("twin", [1.0, True, 10])
def test_a_list_is_not_taken_for_the_start_of_one_that_only_compares_equal(twin):
    table, values, start = Table(), LargeValues("r"), ["x" * LARGE]
    values.pack([*start, 1])
    packed = encode(values.pack([*start, twin, 2]))
    table.commit(values)
    assert encode(LargeValues("r").unpack(loads(packed), table)[1:]) == encode([twin, 2])


@pytest.mark.parametrize(
    ("version", "most"),
    [
        (lambda n: list(range(1000, 1600 + n)), 10),
        (lambda n: {f"key {each}": each for each in range(300 + n)}, 20),
        (lambda n: "line\n" * (500 + n), 10),
        (lambda n: {"turn": n, "chat": {"said": list(range(1000, 1600 + n))}}, 10),
        (lambda n: list(range(1000 + n, 1600 + n)), 10),
        (lambda n: list(range(1600 + n, 1000, -1)), 10),
        (lambda n: {f"key {each}": each == n for each in range(300)}, 40),
        (lambda n: {f"key {each}": each for each in sorted(range(300 + n), key=str)}, 20),
        (lambda n: [f"{each}" * LARGE for each in range(n, n + 3)], LARGE + 200),
    ],
)
def test_a_value_costs_what_is_new_in_it(version, most):
    table, values = Table(), LargeValues("r")
    for n in range(7):
        values.pack(version(n))
    table.commit(values)
    before = table.size
    values.pack(version(7))
    table.commit(values)
    assert 0 < table.size - before < most


def test_appending_reads_nothing_and_the_size_stays_exact():
    table, values, items = Table(), LargeValues("r"), list(range(1000))
    ref = values.store(items, encode(items))
    for item in ({"a": "é"}, "y" * 5000, {MARK: "z"}):
        table.commit(values)
        values = LargeValues("r")
        ref, items = values.append(ref, item), [*items, item]
    assert (table.rows_read, ref.size) == (0, len(encode(items)))
    assert values.load(ref, table) == items


def test_the_next_version_is_read_as_its_addition_alone():
    table, values = Table(), LargeValues("r")
    refs = [values.pack(list(range(1000 + n))) for n in range(50)]
    table.commit(values)
    reader = LargeValues("r")
    assert [len(reader.load(ref, table)) for ref in refs] == list(range(1000, 1050))
    assert table.rows_read == 50


def test_a_value_that_keeps_changing_is_stored_whole_again_before_it_gets_slow_to_read():
    table, values = Table(), LargeValues("r")
    refs = [values.pack([f"{each:0100}" for each in range(n, n + 50)]) for n in range(500)]
    table.commit(values)
    assert 20 < max(ref.additions for ref in refs) < 50
    assert table.size < 3 * 550 * 100
    assert LargeValues("r").load(refs[-1], table)[0] == f"{499:0100}"


def test_a_missing_piece_is_no_missing_key():
    with pytest.raises(ValueUnreadable, match="run r has no value"):
        LargeValues("r").load(Ref("0" * 32, 5000), Table())


@pytest.mark.parametrize("text", ["", "]]]]", "[[[[", '"]"', "\\", '\\"[', "}{"])
def test_depth_counts_no_bracket_in_a_text(text):
    value = [text]
    for level in range(MAX_DEPTH - 1):
        value = [text, [], value] if level % 2 else {text: value}
    check_depth(value)
    with pytest.raises(NotJson, match="nested over 100 levels"):
        check_depth([text, value])
