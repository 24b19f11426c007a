"""Which steps and transitions the scenarios reached, as their runs' timelines tell."""

from collections.abc import Iterator

from queuety.client import Queuety
from queuety.client.timelines import open_timeline
from queuety.definitions.model import Definition, Machine, Transition
from queuety.definitions.steps import Call, Location, Steps
from queuety.records.entries import StepStarted, TransitionTaken
from queuety.testing.library import Library
from queuety.testing.outcome import Unreached

_ALL = 2**31 - 1


class Coverage:
    """Covers the definitions in the named files, and any other that ran."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._reached = {each.name: set[tuple[type, str]]() for each in library.named.documents}

    def add(self, client: Queuety) -> None:
        for run in client.list_runs(limit=_ALL):
            timeline, span = open_timeline(client.database, run.id)
            self._reached.setdefault(run.name, set()).update(
                (type(entry), entry.path)
                for entry in timeline.entries(span.ids)
                if isinstance(entry, StepStarted | TransitionTaken)
            )

    def unreached(self) -> list[Unreached]:
        found = []
        for name in self._reached.keys() & self._library.definitions.keys():
            document = self._library.documents[name]
            for kind, label, at in _missed(self._library.definitions[name], self._reached[name]):
                found.append(
                    Unreached(str(document.file), document.position(at).line, name, kind, label)
                )
        return sorted(found)


def _missed(
    definition: Definition, reached: set[tuple[type, str]]
) -> Iterator[tuple[str, str, Location]]:
    for path, step in definition.steps.items():
        leaves_no_trace = isinstance(step, Steps) and step.is_bare_list
        if not leaves_no_trace and (StepStarted, path) not in reached:
            is_guard = isinstance(step, Call) and step.method == "allows"
            yield "guard" if is_guard else "step", step.name, step.location
    for path, each in definition.transitions.items() if isinstance(definition, Machine) else ():
        if (TransitionTaken, path) not in reached:
            yield "transition", _label(each), each.location


def _label(transition: Transition) -> str:
    """Such as `review on approve -> done`."""
    words = [part for part in transition.location if isinstance(part, str)]
    words = words[1:] if words[0] == "states" else words
    if transition.delay:
        words.append(str(transition.delay.source))
    return " ".join([*words, "->", transition.to or "(stays)"])
