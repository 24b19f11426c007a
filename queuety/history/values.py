"""Which keys an entry wrote, and reading their values back."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import cast

from msgspec import UNSET

from queuety.engine.scope import EVENT_KEYS
from queuety.history.layers import Appended, Held, Source
from queuety.history.timeline import Timeline
from queuety.records.entries import Entry, StepCompleted, TransitionTaken
from queuety.records.inputs import LateResult, Started, Succeeded
from queuety.values import Json

_LISTS_KEPT = 8


class Values:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._lists: OrderedDict[Appended, list[Json]] = OrderedDict()  # those read lately

    def keys_written(self, entry: Entry) -> tuple[str, ...]:
        keys_of = self._timeline.keys_of
        match entry:
            case LateResult():
                pass
            case StepCompleted(save_as=str(key)) | Succeeded(save_as=str(key)):
                return (key,)
            case StepCompleted(merged=True) | Succeeded(merged=True):
                left_out = EVENT_KEYS if entry.raised else ()
                return tuple(key for key in keys_of(entry.output or {}) if key not in left_out)
            case Started(payload=mapping) | TransitionTaken(writes=mapping):
                return tuple(keys_of(mapping))
        return ()

    def load(self, key: str, source: Source) -> Json:
        """The value is shared, and must not be changed."""
        if isinstance(source, Held):
            return source.value
        if isinstance(source, Appended):
            return self._list(key, source)
        timeline = self._timeline
        match entry := timeline.entry(source):
            case StepCompleted(save_as=str()) | Succeeded(save_as=str()):
                output: Json = timeline.unpack(entry.output) if has_output(entry) else None
                if entry.raised:
                    return {name: output[name] for name in output if name not in EVENT_KEYS}
                return output
            case (
                StepCompleted(output=mapping)
                | Succeeded(output=mapping)
                | Started(payload=mapping)
                | TransitionTaken(writes=mapping)
            ):
                return timeline.item_of(mapping, key)
        raise LookupError(f"entry {source} wrote nothing")

    def _list(self, key: str, wanted: Appended) -> list[Json]:
        """Goes back only as far as a version of the list that was read lately."""
        ids, source = [], cast(Source | None, wanted)
        while isinstance(source, Appended) and source not in self._lists:
            ids.append(source.entry)
            source = source.base
        if isinstance(source, Appended):
            self._lists.move_to_end(source)
            items = self._lists[source]
        else:
            items = [] if source is None else self.load(key, source)
        if ids:
            steps = cast(Iterator[StepCompleted], self._timeline.entries(reversed(ids)))
            added = (self._timeline.item_of(step.appended, key) for step in steps)
            items = self._lists[wanted] = [*items, *added]
            if len(self._lists) > _LISTS_KEPT:
                self._lists.popitem(last=False)
        return items


class State(Mapping[str, Json]):
    """A state whose values are read only when they are asked for."""

    def __init__(self, sources: dict[str, Source], values: Values) -> None:
        self.sources, self._values = sources, values

    def __getitem__(self, key: str) -> Json:
        return self._values.load(key, self.sources[key])

    def __contains__(self, key: object) -> bool:
        return key in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


def has_output(entry: StepCompleted | Succeeded) -> bool:
    return entry.output is not UNSET
