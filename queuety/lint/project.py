"""What checks can look up: the definitions that go together, and their handlers."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from queuety.definitions.model import Definition, Resources
from queuety.lint.handlers import Handlers, calls
from queuety.lint.neighbours import Neighbours
from queuety.lint.preparing import Model, PreparedDocument


class Project:
    def __init__(
        self, handlers: Handlers, applied: Mapping[str, Model] | None, neighbours: Neighbours
    ) -> None:
        self.handlers = handlers
        self.neighbours = neighbours
        # `apply` stores only the files that it is given, so it ignores their neighbours.
        self.is_applying = applied is not None
        self.models: dict[str, Model] = dict(applied or {})
        self.invalid_names: set[str] = set()  # of documents that are too broken to rely on
        # The neighbours that were looked up by name.
        self.used_neighbours: dict[str, PreparedDocument] = {}

    def find(self, name: str) -> Model | None:
        if name in self.invalid_names:
            return None
        if name in self.models or self.is_applying:
            return self.models.get(name)
        if entry := self.neighbours.entry(name):
            self.used_neighbours[name] = entry
        return entry.model if entry else None

    def definition(self, name: str) -> Definition | None:
        found = self.find(name)
        return found if isinstance(found, Definition) else None

    @cached_property
    def resources(self) -> list[Resources]:
        return [model for model in self._all("resources") if isinstance(model, Resources)]

    @cached_property
    def definitions(self) -> Mapping[str, Definition]:
        return {
            it.name: it for it in self._all("workflow", "machine") if isinstance(it, Definition)
        }

    @cached_property
    def events(self) -> frozenset[str]:
        return frozenset(event for it in self.definitions.values() for event in it.known_events)

    @cached_property
    def limited_groups(self) -> frozenset[str]:
        """The concurrency groups, unevaluated, for which some step sets a limit."""
        policies = (call.policy for it in self.definitions.values() for call in calls(it))
        return frozenset(
            policy.concurrency_group.source
            for policy in policies
            if policy.concurrency_group and policy.concurrency_limit
        )

    def _all(self, *kinds: str) -> Iterator[Model]:
        yield from (model for model in self.models.values() if model.kind in kinds)
        for name, findings in () if self.is_applying else self.neighbours.by_name.items():
            wanted = findings.document.kind in kinds and name not in self.models
            if wanted and (entry := self.neighbours.entry(name)):
                yield entry.model
