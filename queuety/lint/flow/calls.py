"""Checks a call against its handler's signature."""

from functools import lru_cache

from queuety.definitions.steps import Call, Location
from queuety.definitions.templates.reads import Read
from queuety.handlers.loading import Handler, Parameter
from queuety.lint.flow import templates
from queuety.lint.flow.annotations import shape_of_annotation
from queuety.lint.flow.context import Context
from queuety.lint.flow.names import why_absent
from queuety.lint.handlers import handler_location
from queuety.lint.problems import Findings
from queuety.lint.rules.budgets import policy_location
from queuety.lint.shapes import ANY, MAPPING, NOTHING, NULL, Shape, either, mismatch
from queuety.lint.spelling import hint


def check_call(call: Call, context: Context) -> Shape:
    """Gives the shape of what the handler returns."""
    handler = context.project.handlers.of(call)
    if findings := context.findings:
        checker = _CallChecker(call, context, findings)
        if handler:
            checker.check_against(handler)
    return _returns(handler) if handler else ANY


@lru_cache(maxsize=4096)
def _returns(handler: Handler) -> Shape:
    return shape_of_annotation(handler.returns)


@lru_cache(maxsize=4096)
def _accepts(handler: Handler) -> dict[str, Shape]:
    """The shape that each parameter accepts.

    Any parameter with a default accepts null, since `limit: int = None` is so common.
    """
    return {
        it.name: either(
            shape_of_annotation(it.annotation, wanted=True), NOTHING if it.required else NULL
        )
        for it in handler.parameters
    }


class _CallChecker:
    def __init__(self, call: Call, context: Context, findings: Findings) -> None:
        self.call = call
        self.context = context
        self.findings = findings
        self.at = handler_location(call, findings.document)
        self.in_machine = context.definition.kind == "machine"
        # A guard's `with` is a key of its transition.
        self.with_at = (*(call.location[:-1] if call.method == "allows" else call.location), "with")
        with_env = context.with_names(env=MAPPING)
        self.given = {
            key: templates.check(value, (*self.with_at, key), with_env)
            for key, value in call.arguments.items()
        }
        if group := call.policy.concurrency_group:
            templates.check(group, policy_location(call, "concurrency_group", findings), context)

    def check_against(self, handler: Handler) -> None:
        names = [parameter.name for parameter in handler.parameters]
        takes_all = handler.other_keywords or (self.in_machine and "payload" in names)
        unknown = [] if takes_all else [key for key in self.given if key not in names]
        unfilled = [name for name in names if name not in self.given and name != "ctx"]
        for key in unknown:
            takes = hint(key, unfilled, "It also takes")
            message = f"{handler.name} has no parameter {key!r}.{takes}"
            self.findings.add("unknown-argument", (*self.with_at, key), message, key=True)
        for parameter in handler.parameters:
            if shape := self._source(parameter):
                self._check_annotation(parameter, handler)
                self._check_type(parameter, shape, _accepts(handler)[parameter.name])
            elif parameter.required and not hint(parameter.name, unknown):
                self._report_missing(parameter.name, handler)

    def _source(self, parameter: Parameter) -> Shape | None:
        """The shape of what fills a parameter, looked up in the same order as a worker does."""
        context, name = self.context, parameter.name
        if name in self.given:
            return self.given[name]
        if parameter.with_only:
            return None
        if name == "ctx" or (name == "payload" and self.in_machine):
            return ANY
        if in_scope := context.named(name):
            return in_scope
        owners = [context.names["event_payload"]] if self.in_machine else []
        found = [owner.at(name) for owner in (*owners, context.state) if not owner.lacks(name)]
        if context.may_be_missing(Read("state", (name,))):
            found.append(ANY)
        return either(*found) if found else None

    def _report_missing(self, name: str, handler: Handler) -> None:
        why = "" if handler.with_only else why_absent(name, self.call.location, self.context)
        message = f"Nothing provides the parameter {name!r} of {handler.name}."
        self.findings.add("missing-argument", self.at, message + (why or " Add it to `with`."))

    def _check_annotation(self, parameter: Parameter, handler: Handler) -> None:
        if parameter.name != "ctx" and (fault := parameter.unresolved()):
            message = (
                f"The annotation of the parameter {parameter.name!r} of {handler.name} can't be "
                f"resolved ({fault}), so it gets plain JSON. Make the type importable."
            )
            self.findings.add("unresolved-annotation", self.at, message)

    def _check_type(self, parameter: Parameter, shape: Shape, wanted: Shape) -> None:
        argument = self.call.arguments.get(parameter.name)
        at: Location = (*self.with_at, parameter.name) if argument else self.at
        if argument and argument.is_constant and parameter.convert:
            try:
                parameter.convert(argument.source)
            except Exception as error:  # a type's own validation may raise anything
                self.findings.add("wrong-type", at, f"{str(error).rstrip('.')}.")
        elif reason := mismatch(shape, wanted):
            # A handler may cope with plain JSON of the wrong type, but a conversion is sure to
            # fail.
            certain = bool(parameter.convert and argument and not shape.types & wanted.types)
            message = f"This doesn't fit the parameter {parameter.name!r}: {reason}."
            self.findings.add("wrong-type", at, message, certain=certain)
