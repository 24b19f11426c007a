"""Compares what is expected with what is there. A mapping matches as a subset."""

from collections.abc import Iterator
from difflib import ndiff

import yaml

from queuety.definitions.steps import Location
from queuety.values import Json, JsonObject


class ScenarioFailed(AssertionError):
    """A run did not do what its test says."""


class Mismatch(ScenarioFailed):
    def __init__(self, message: str, location: Location) -> None:
        super().__init__(message)
        self.location = location  # of the first difference, in what was expected


def compare(expected: JsonObject, actual: JsonObject, note: str = "") -> None:
    shown = _as_far_as(expected, actual)
    if (location := next(_differences(expected, shown, ()), None)) is not None:
        lines = (line for line in ndiff(_lines(expected), _lines(shown)) if line[0] != "?")
        heading = f"{'.'.join(map(str, location))} is not as expected (- expected, + actual)"
        raise Mismatch("\n".join([heading, *lines, *note.splitlines()]), location)


def _as_far_as(expected: Json, actual: Json) -> Json:
    """`actual`, without the keys that `expected` doesn't ask about."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: _as_far_as(expected[key], actual[key]) for key in expected if key in actual}
    if isinstance(expected, list) and isinstance(actual, list):
        return [*map(_as_far_as, expected, actual), *actual[len(expected) :]]
    return actual


def _differences(expected: Json, actual: Json, at: Location) -> Iterator[Location]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from _differences(value, actual[key], (*at, key))
            else:
                yield (*at, key)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, value in enumerate(expected):
            yield from _differences(value, actual[index], (*at, index))
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield at


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _lines(value: Json) -> list[str]:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True).splitlines()
