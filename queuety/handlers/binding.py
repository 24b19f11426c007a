"""Fills a handler's parameters by name, and notes what the history needs to show its input."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from queuety.definitions.expressions import Expression, Scope
from queuety.engine.invocation import Invocation
from queuety.errors import BadArgument, StepError, did_you_mean
from queuety.handlers.loading import Handler, Parameter
from queuety.handlers.secrets import Secrets, mask_derived, masked_error
from queuety.masking import MASK
from queuety.values import Json, JsonObject, copy

_PLAIN_ENV = re.compile(r"\{\{\s*env\.\w+\s*}}")
_EMPTY: Any = object()


class Binding:
    __slots__ = ("given", "invocation", "reads", "recorded", "secrets")

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.given: JsonObject = {}  # the step's `with`
        self.recorded: JsonObject = {}
        self.reads: list[str] = []
        self.secrets: Secrets | None = None

    def arguments(self, handler: Handler, context: Callable[[], object]) -> dict[str, Any]:
        for name, expression in self.invocation.call.arguments.items():
            self.given[name] = self._evaluate(name, expression)
        arguments = {}
        for parameter in handler.parameters:
            if parameter.name == "ctx" and not (parameter.with_only or "ctx" in self.given):
                arguments["ctx"] = context()
            elif (value := self._find(parameter)) is not _EMPTY:
                arguments[parameter.name] = _argument(parameter, value)
            elif parameter.required:
                raise self._unfilled(handler, parameter)
        if self.given and (rest := [name for name in self.given if name not in arguments]):
            if others := handler.other_keywords:
                arguments.update({name: _argument(others, self.given[name]) for name in rest})
            elif not (self._in_machine and "payload" in arguments):
                hint = did_you_mean(rest[0], (each.name for each in handler.parameters))
                raise BadArgument(f"{handler.name} has no parameter {rest[0]!r}.{hint}")
        return arguments

    def need_secrets(self) -> Secrets:
        """They are made on first use, so that a call with no `env` pays nothing for masking."""
        if self.secrets is None:
            self.secrets = Secrets()
        return self.secrets

    @property
    def _in_machine(self) -> bool:
        return self.invocation.definition.kind == "machine"

    def _evaluate(self, name: str, expression: Expression) -> Json:
        scope = self.invocation.scope(expression.names)
        if "env" not in expression.names:
            value = expression.evaluate(scope)
            # The history can look up a constant or a part of the state, with no evaluation.
            if not expression.is_constant and expression.state_keys is None:
                self.recorded[name] = value
            return value
        secrets = self.need_secrets()
        try:
            value = expression.evaluate({**scope, "env": secrets})
        except StepError as error:
            error.args = (masked_error(secrets, expression, str(error), scope),)
            raise
        self.recorded[name] = _recorded(secrets, expression.source, value, scope)
        return value

    def _find(self, parameter: Parameter) -> Json:
        invocation, name = self.invocation, parameter.name
        if name in self.given:
            return self.given[name]
        if parameter.with_only:
            return _EMPTY
        if name == "state":
            self.reads.append(name)
            return dict(invocation.state)
        if name == "payload" and self._in_machine:
            return self.given
        names = invocation.scope((name,)) if name in ("run", "now") else invocation.names
        if name not in names and isinstance(sent := names.get("event_payload"), dict):
            names = sent
        if name in names:
            self.recorded[name] = names[name]
            return names[name]
        if (value := invocation.state.get(name, _EMPTY)) is not _EMPTY:
            self.reads.append(name)
        return value

    def _unfilled(self, handler: Handler, parameter: Parameter) -> BadArgument:
        hint = "" if parameter.with_only else did_you_mean(parameter.name, self.invocation.state)
        where = "`with`" if parameter.with_only else "`with`, the scope or the state"
        return BadArgument(
            f"{handler.name} needs {parameter.name!r}, and there is none in {where}.{hint}"
        )


def _argument(parameter: Parameter, value: Json) -> Any:
    return parameter.convert(copy(value)) if parameter.convert else copy(value)


def _recorded(secrets: Secrets, source: Json, value: Json, scope: Scope) -> Json:
    """`value` as it may be recorded, once `Job` has masked the text in it."""
    if isinstance(source, Mapping):
        return {key: _recorded(secrets, source[key], item, scope) for key, item in value.items()}
    if isinstance(source, list):
        return [_recorded(secrets, *pair, scope) for pair in zip(source, value, strict=True)]
    if not isinstance(source, str):
        return value
    if _PLAIN_ENV.fullmatch(source):
        return MASK
    if "env" not in Expression(_PLAIN_ENV.sub("", source)).names:
        return value
    mask_derived(secrets, Expression(source), value, scope)
    return MASK
