"""The handlers that a definition calls."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Literal

from queuety.definitions.documents import Document
from queuety.definitions.model import Definition
from queuety.definitions.steps import Call, Location
from queuety.handlers.loading import Handler, HandlerNotFound, load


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
    """Where a call's handler is written. A guard or an action may have no `call` key."""
    is_mapping = isinstance(document.node(call.location).value, dict)
    return (*call.location, "call") if is_mapping else call.location


def calls(definition: Definition) -> Iterable[Call]:
    return (step for step in definition.steps.values() if isinstance(step, Call))
