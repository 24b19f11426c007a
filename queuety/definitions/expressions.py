"""Expressions: any JSON value of a definition, whose text may hold templates."""

from collections.abc import Iterator
from functools import cached_property

from queuety.definitions.templates import Evaluator
from queuety.definitions.templates import Scope as Scope
from queuety.values import Json


class Expression:
    """A value of a definition, whose templates are compiled on first use.

    With `bare`, a source that is text is one expression, with or without the braces.
    """

    def __init__(self, source: Json, *, bare: bool = False) -> None:
        self.source = source
        self.bare = bare and isinstance(source, str)
        self.is_constant = not self.bare and _is_constant(source)

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"

    def evaluate(self, scope: Scope) -> Json:
        """The JSON value. Don't change it: it may share parts with the scope and the source."""
        return self.source if self.is_constant else self._evaluator(scope)

    def holds(self, scope: Scope) -> bool:
        return bool(self._condition(scope) if self.bare else self.evaluate(scope))

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that it reads from the scope."""
        if self.is_constant:
            return frozenset()
        from queuety.definitions.templates.reads import reads

        templates = (text for _, text in texts(self.source) if self.bare or is_template(text))
        return frozenset(read.name for text in templates for read in reads(text, self.bare))

    @cached_property
    def state_keys(self) -> tuple[str, ...] | None:
        """The keys, if it only reads a part of the state, as `{{ state.user.name }}` does."""
        if not isinstance(self.source, str) or self.names != {"state"}:
            return None
        from queuety.definitions.templates.reads import as_read
        from queuety.definitions.templates.syntax import parse

        read = as_read(parse(self.source, self.bare))
        keys = tuple(key for key in read.keys if isinstance(key, str)) if read else None
        return keys if read and keys == read.keys else None

    @cached_property
    def _evaluator(self) -> Evaluator:
        return _compile(self.source, self.bare)

    @cached_property
    def _condition(self) -> Evaluator:
        from queuety.definitions.templates.evaluate import evaluator

        return evaluator(self.source, True, as_condition=True)


def is_template(text: str) -> bool:
    """Whether text holds a template. An unclosed `{#`, as in a shell's `${#list[@]}`, is none."""
    return "{{" in text or "{%" in text or "#}" in text.partition("{#")[2]


def texts(value: Json) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each text inside a value, with the keys that lead to it."""
    if isinstance(value, str):
        yield (), value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from (((key, *path), text) for path, text in texts(item))


def _is_constant(value: Json) -> bool:
    return not any(is_template(text) for _, text in texts(value))


def _compile(source: Json, bare: bool = False) -> Evaluator:
    if not bare and _is_constant(source):
        return lambda scope: source
    if isinstance(source, dict):
        fields = [(key, _compile(value)) for key, value in source.items()]
        return lambda scope: {key: value(scope) for key, value in fields}
    if isinstance(source, list):
        items = [_compile(item) for item in source]
        return lambda scope: [item(scope) for item in items]
    from queuety.definitions.templates.evaluate import evaluator

    return evaluator(source, bare)
