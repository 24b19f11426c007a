"""Stands between the worker and the handlers: counts every call, and answers the mocked ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, Literal

from queuety.errors import InvalidInput, PermanentError, RetryLater, did_you_mean
from queuety.handlers.loading import Handler, HandlerNotFound, Parameter, load
from queuety.values import JsonObject

_RETRY_LATER_AFTER = "1s"
_ANY_KEYWORD = Parameter("kwargs", Any, False, None, with_only=True, unresolved=lambda: None)


class Mocks:
    def __init__(self, handlers: Collection[str]) -> None:
        self.missing: list[str] = []  # why handlers that aren't mocked failed to import
        self._handlers = handlers
        self._calls: dict[str, list[dict[str, Any]]] = {_dotted(name): [] for name in handlers}
        self._outcomes: dict[str, Iterator[object]] = {}

    def add(self, handler: str, outcomes: Sequence[object]) -> None:
        self._outcomes[self._known(handler)] = chain(outcomes, repeat(outcomes[-1]))

    def calls(self, handler: str) -> list[dict[str, Any]]:
        return list(self._calls[self._known(handler)])

    def load(self, name: str, method: Literal["handle", "allows"]) -> Handler:
        handler = self._mock(name, method) if _dotted(name) in self._outcomes else None
        try:
            return self._counted(handler or load(name, method))
        except HandlerNotFound as error:
            self.missing.append(str(error))
            raise

    def _mock(self, name: str, method: Literal["handle", "allows"]) -> Handler:
        """A mock is given the step's `with`, and whatever the real handler would be given."""

        def answer(**_: Any) -> object:
            outcome: Any = next(self._outcomes[_dotted(name)])
            if isinstance(outcome, BaseException):
                raise outcome.with_traceback(None)
            if isinstance(outcome, type) and issubclass(outcome, BaseException):
                raise outcome
            return outcome

        mock = Handler(
            name=name,
            call=answer,
            is_async=False,
            parameters=(),
            other_keywords=_ANY_KEYWORD,
            with_only=False,
            returns=Any,
            config=dict,
        )
        try:
            real = load(name, method)
        except HandlerNotFound:
            return mock
        optional = tuple(replace(each, required=False, convert=None) for each in real.parameters)
        return replace(mock, parameters=optional)

    def _counted(self, handler: Handler) -> Handler:
        calls = self._calls[_dotted(handler.name)]

        def call(**arguments: Any) -> Any:
            calls.append({name: value for name, value in arguments.items() if name != "ctx"})
            return handler.call(**arguments)

        return replace(handler, call=call)

    def _known(self, handler: str) -> str:
        if _dotted(handler) not in self._calls:
            hint = did_you_mean(handler, self._handlers)
            raise InvalidInput(f"No definition calls {handler}.{hint}")
        return _dotted(handler)


def outcomes_of(written: JsonObject | list[JsonObject]) -> list[object]:
    """The values and exceptions that a mock in a scenario file stands for."""
    listed = written if isinstance(written, list) else [written]
    return [_exception(each["raises"]) if "raises" in each else each["returns"] for each in listed]


def _exception(name: str) -> Exception:
    """A run knows an error by its class's name, so only our own two need to be the real thing."""
    name = name.rpartition(".")[2]
    if name == RetryLater.__name__:
        return RetryLater(_RETRY_LATER_AFTER)
    kind: type[Exception] = (
        PermanentError if name == PermanentError.__name__ else type(name, (Exception,), {})
    )
    return kind("raised by a mock")


def _dotted(handler: str) -> str:
    return handler.replace(":", ".")
