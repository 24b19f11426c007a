"""What checks can look up: the definitions that go together, and their handlers."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from queuety.definitions.documents import Document
from queuety.definitions.model import Definition, Machine, Resources, Workflow
from queuety.definitions.steps import Call, Location
from queuety.handlers.loading import Handler, HandlerNotFound, load
from queuety.lint.problems import Findings
from queuety.values import JsonObject

Model: TypeAlias = Workflow | Machine | Resources


@dataclass(frozen=True, eq=False)
class Entry:
    """A document that is being checked, or that lies beside those."""

    findings: Findings
    model: Model
    configs: Mapping[str, JsonObject]

    @property
    def document(self) -> Document:
        return self.findings.document


class Handlers:
    """Imports each handler once, whether that works or not."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._tried: dict[tuple[str, str], Handler | HandlerNotFound] = {}

    def attempt(self, name: str, method: Literal["handle", "allows"]) -> Handler | HandlerNotFound:
        if (name, method) not in self._tried:
            try:
                with redirect_stdout(sys.stderr):  # what a module prints is no part of a report
                    self._tried[name, method] = load(name, method)
            except HandlerNotFound as error:
                self._tried[name, method] = error
        return self._tried[name, method]

    def of(self, call: Call) -> Handler | None:
        found = self.attempt(call.handler, call.method) if self.enabled else None
        return found if isinstance(found, Handler) else None


def handler_location(call: Call, document: Document) -> Location:
    """A guard or an action may be just the name, with no `call` key."""
    is_mapping = isinstance(document.node(call.location).value, dict)
    return (*call.location, "call") if is_mapping else call.location


class Project:
    def __init__(
        self,
        handlers: Handlers,
        applied: Mapping[str, Model] | None,
        load_beside: Callable[[], Mapping[str, Entry]],
    ) -> None:
        self.handlers = handlers
        self.is_applying = applied is not None
        self.models: dict[str, Model] = dict(applied or {})
        self.unsure: set[str] = set()  # named by a document that is too broken to rely on
        self.broken_beside: set[str] = set()
        self.borrowed: dict[str, Entry] = {}  # those beside the files that a name led to
        self._load_beside = load_beside

    @cached_property
    def beside(self) -> Mapping[str, Entry]:
        return self._load_beside()

    def find(self, name: str) -> Model | None:
        """What only lies beside the files doesn't count for `apply`, as it won't be stored."""
        if name in self.unsure:
            return None
        if name not in self.models and not self.is_applying and name in self.beside:
            self.borrowed[name] = self.beside[name]
        return self.borrowed[name].model if name in self.borrowed else self.models.get(name)

    def definition(self, name: str) -> Definition | None:
        found = self.find(name)
        return found if isinstance(found, Definition) else None

    @cached_property
    def everything(self) -> Mapping[str, Model]:
        return {name: entry.model for name, entry in self.beside.items()} | self.models

    @cached_property
    def resources(self) -> list[Resources]:
        return [model for model in self.everything.values() if isinstance(model, Resources)]

    @cached_property
    def definitions(self) -> Mapping[str, Definition]:
        return {name: it for name, it in self.everything.items() if isinstance(it, Definition)}

    @cached_property
    def events(self) -> frozenset[str]:
        return frozenset(event for it in self.definitions.values() for event in it.known_events)

    @cached_property
    def limited_groups(self) -> frozenset[str]:
        """Groups, as they are written, that some step gives a limit."""
        policies = (call.policy for it in self.definitions.values() for call in calls(it))
        return frozenset(
            policy.concurrency_group.source
            for policy in policies
            if policy.concurrency_group and policy.concurrency_limit
        )


def calls(definition: Definition) -> Iterable[Call]:
    return (step for step in definition.steps.values() if isinstance(step, Call))
