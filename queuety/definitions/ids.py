"""Stable ids of steps and transitions. Runs store them, so these rules must never change.

An id is a path of segments, such as `steps/book_hotel/catch/book_hostel`. A segment is
`NAME[:SUBJECT][>SAVE_AS][~HASH][#ORDINAL]`, and has the last three parts only as far as they
are needed to tell siblings apart. Then all those siblings have them, so a step that is inserted
doesn't take over the id of one that was there alone.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from queuety.definitions.canonical import digest
from queuety.values import Json, JsonObject

_LONGEST_SUBJECT = 40
_HASH_DIGITS = 6
# Separators and control characters, and the names that a step's own lists have in an id.
_RESERVED = re.compile(r"[%/:>~#\x00-\x1f]|\Ac(?=(?:atch|ompensate)\Z)")
_KINDS_WITH_SUBJECT = ("set", "append", "unset", "wait_for", "workflow", "start", "send")
_NESTED_STEPS = ("steps", "switch", "parallel", "repeat", "catch", "compensate")


def escape(name: str) -> str:
    return _RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", name)


def step_ids(parent: str, steps: Sequence[JsonObject], names: Iterable[str]) -> list[str]:
    """The ids of sibling steps, given the id of what holds them and the name of each."""
    stems = (escape(name) + _step_subject(step) for name, step in zip(names, steps, strict=True))
    return _distinct([f"{parent}/{stem}" for stem in stems], steps)


def transition_ids(trigger: str, transitions: Sequence[JsonObject]) -> list[str]:
    """The ids of the transitions under one trigger, such as `states/open/on/resolve`."""
    stems = [trigger + (_subject(each["to"]) if "to" in each else "") for each in transitions]
    return _distinct(stems, transitions)


def _step_subject(step: JsonObject) -> str:
    """What an unnamed step acts on: its keys, its events or the definition that it starts."""
    kind = next((kind for kind in _KINDS_WITH_SUBJECT if kind in step), None)
    return "" if kind is None or "name" in step else _subject(step[kind])


def _subject(value: Json) -> str:
    text = value if isinstance(value, str) else ",".join(sorted(value))
    if len(text) > _LONGEST_SUBJECT:
        text = f"{text[: _LONGEST_SUBJECT - _HASH_DIGITS - 1]},{_hash({'subject': text})}"
    return f":{escape(text)}" if text else ""


def _distinct(stems: Sequence[str], sources: Sequence[JsonObject]) -> list[str]:
    """Gives each sibling the shortest of its candidate ids that no other sibling could have."""
    sharing_stem = Counter(stems)
    candidates = [
        _qualified(stem, source) if sharing_stem[stem] > 1 else [stem]
        for stem, source in zip(stems, sources, strict=True)
    ]
    sharing = Counter(candidate for own in candidates for candidate in own)
    ordinals: Counter[str] = Counter()
    ids = []
    for own in candidates:
        ordinals[own[-1]] += 1
        unique = (candidate for candidate in own if sharing[candidate] == 1)
        ids.append(next(unique, f"{own[-1]}#{ordinals[own[-1]]}"))
    return ids


def _qualified(stem: str, source: JsonObject) -> list[str]:
    """The hash leaves out nested steps, so that editing those changes no id around them."""
    content = _hash({key: value for key, value in source.items() if key not in _NESTED_STEPS})
    if "save_as" not in source:
        return [f"{stem}~{content}"]
    saved = f"{stem}>{escape(source['save_as'])}"
    return [saved, f"{saved}~{content}"]


def _hash(content: JsonObject) -> str:
    return digest(content)[:_HASH_DIGITS]
