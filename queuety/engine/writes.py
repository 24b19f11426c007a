"""How a strand writes to its state."""

from collections.abc import Iterable
from contextlib import suppress

from queuety.engine.frame import Strand
from queuety.engine.run import Run
from queuety.engine.scope import deltas_of, own_layer
from queuety.errors import ExpressionError, LimitExceeded
from queuety.records.large_values import LARGE, Ref
from queuety.records.parts import INLINE_BYTES, SEGMENT
from queuety.records.state import Delta, combine, look_up
from queuety.values import Json, JsonObject, encode


def write(run: Run, strand: Strand | None, writes: JsonObject) -> None:
    """Raises, and writes nothing, if the state would pass its limit."""
    if (size := len(encode(writes))) < LARGE:
        _apply(run, strand, Delta(writes), size)
    else:
        apply(run, strand, _as_delta(run, strand, writes))


def check_lists(run: Run, strand: Strand, keys: Iterable[str]) -> None:
    """Raises unless each key is absent or holds a list."""
    deltas = deltas_of(run, strand)
    for key in keys:
        held = _look_up_or(deltas, key, [])
        if not (held.is_list if type(held) is Ref else type(held) is list):
            held = run.load_value(held) if type(held) is Ref else held
            raise ExpressionError(f"append needs a list under {key!r}, and it holds {held!r:.80}")


def append(run: Run, strand: Strand, items: JsonObject, writes: JsonObject) -> None:
    """Add an item to the list under each key, and make the other writes with that."""
    deltas, lists = deltas_of(run, strand), {}
    for key, item in items.items():
        held = _look_up_or(deltas, key, [])
        lists[key] = run.values.append(held, item) if type(held) is Ref else [*held, item]
    apply(run, strand, _as_delta(run, strand, lists | writes))


def apply(run: Run, strand: Strand | None, delta: Delta) -> None:
    _apply(run, strand, delta, delta.inline_bytes())


def check_size(run: Run, size: int, what: str) -> None:
    if size > (limit := run.definition.limits.max_state_bytes):
        raise LimitExceeded(f"{what} would be {size:,} bytes, and max_state_bytes is {limit:,}")


def _as_delta(run: Run, strand: Strand | None, writes: JsonObject) -> Delta:
    """Store the values that are large. Some may be stored already, and given as a `Ref`."""
    large, deltas = {}, deltas_of(run, strand)
    for key, value in writes.items():
        if type(value) is Ref:
            large[key] = value
        elif len(text := encode(value)) >= LARGE:
            old = _look_up_or(deltas, key, None)
            if type(old) is Ref and old.size <= 2 * len(text):
                run.load_value(old)  # so that the new value can be stored as a change to it
            large[key] = run.values.store(value, text)
    return Delta(writes | dict.fromkeys(large), large=large)


def _look_up_or(deltas: list[Delta], key: str, default: Json) -> Json:
    with suppress(KeyError):
        return look_up(deltas, key)
    return default


def _apply(run: Run, strand: Strand | None, delta: Delta, inline_bytes: int) -> None:
    layer, shared = own_layer(run, strand), run.position.state
    most = inline_bytes + shared.most_bytes() + (0 if layer is shared else layer.most_bytes())
    if delta.large:
        most += delta.large_bytes()
    if most > run.definition.limits.max_state_bytes and delta.writes:
        state = combine([*deltas_of(run, strand), delta])
        check_size(run, len(encode(state.writes)) + state.large_bytes(), "the state")
    layer.apply(delta)
    if (machine := run.position.machine) and machine.deciding and layer is shared:
        machine.written_at = run.seq
    if layer is shared and not layer.segments:
        layer.dropped = ()  # no lower layer is left that could still hold a removed key
    layer.size += inline_bytes
    if layer.size > INLINE_BYTES:
        run.position.segments += 1
        layer.spill(run.parts, f"{SEGMENT}{run.seq}:{run.position.segments}")
