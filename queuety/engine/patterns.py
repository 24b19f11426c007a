"""Most runs begin the same way whatever their payload, so one can be the pattern of many."""

from queuety.engine.inputs import Started
from queuety.engine.parts import INLINE_BYTES
from queuety.engine.run import Run
from queuety.engine.state import Layer
from queuety.values import encode

_CHANGE_NOTHING = frozenset({"step_started", "state_entered", "timer_set", "deadline_set"})


def is_pattern(run: Run) -> bool:
    """Whether a run that was just started has neither read nor written its state."""
    if run.has_looked or run.parts.changed:
        return False
    return all(
        type(entry) is dict and entry["kind"] in _CHANGE_NOTHING for entry in run.entries[1:]
    )


def restart(pattern: Run, start: Started) -> bool:
    """Make the pattern the run that `start` would give. Returns whether that could be done."""
    if (size := len(encode(start.payload))) > INLINE_BYTES:
        return False
    start.id, start.at = 1, pattern.now
    pattern.id, pattern.entries[0] = start.origin.id, start
    pattern.position.origin, pattern.position.state = start.origin, Layer(start.payload, (), size)
    return True
