"""Checks that what an expression reads is there to be read."""

import re
from collections.abc import Sequence
from dataclasses import replace

from queuety.definitions.steps import Location
from queuety.definitions.templates.reads import Read
from queuety.lint.flow.context import Context
from queuety.lint.problems import Findings
from queuety.lint.shapes import ExtraKeys, Shape
from queuety.lint.spelling import hint, lookalike
from queuety.values import path_text

_WHERE = {
    "now": "once a run has started",
    "run": "once a run has started",
    "item": "inside `for_each`, unless `as` renames it",
    "index": "inside `for_each`",
    "iteration": "inside `repeat`",
    "error": "inside `catch`, `on_failure`, `finally`, `on_error` and the state that it enters",
    "event": "in a machine and in `match`",
    "event_payload": "in a machine and in `match`",
}


def check_reads(
    text: str, reads: Sequence[Read], at: Location, context: Context, findings: Findings
) -> None:
    context = replace(
        context, optional_reads=context.optional_reads.union(it for it in reads if it.optional)
    )
    hyphenated = _check_hyphens(text, at, context, findings)
    for read in reads:
        shape = context.named(read.name)
        if read.name in hyphenated or (read.keys and read.keys[-1] in hyphenated):
            continue
        if read.name == "env" and shape is None:
            message = "`env` is allowed only in the `with` of a call, where its value is masked."
            findings.add("misplaced-env", at, message, near="env")
        elif shape is not None:
            _check_keys(read, shape, at, context, findings)
        elif not (context.may_be_missing(read) and read.name in _WHERE):
            findings.add("unknown-name", at, _unknown(read.name, context), near=read.name)


def _check_hyphens(text: str, at: Location, context: Context, findings: Findings) -> set[str]:
    """Reports a key such as `state.send-mail`. Gives its words, so that none is reported twice."""
    words: set[str] = set()
    code = re.sub(r"'[^']*'", "", " ".join(re.findall(r"\{\{(.*?)\}\}", text, re.DOTALL)) or text)
    for found in re.finditer(r"(?<![\w.])((?:\w+\.)+)(\w+(?:-\w+)+)", code):
        owner, key = found[1].rstrip("."), found[2]
        parts, shape = key.split("-"), context.named(owner)
        unknown = (it for it in parts[1:] if it.isidentifier() and context.named(it) is None)
        is_in_scope = context.named(owner.partition(".")[0]) is not None
        if is_in_scope and "{%" not in text and (any(unknown) or (shape and key in shape.fields)):
            message = f"{found[0]} is read as a subtraction. Write {owner}[{key!r}]."
            findings.add("unknown-name", at, message, near=found[0])
            words.update(parts)
    return words


def _unknown(name: str, context: Context) -> str:
    if name in _WHERE:
        return f"`{name}` is in scope only {_WHERE[name]}."
    if name in context.state.fields:
        return f"{name!r} is not in scope. Did you mean state.{name}?"
    fix = f" Write state.{name} for a key of the state, or '{name}' for text."
    return f"{name!r} is not in scope.{hint(name, ['state', *context.names]) or fix}"


def _check_keys(
    read: Read, shape: Shape, at: Location, context: Context, findings: Findings
) -> None:
    for count, key in enumerate(read.keys):
        owner = read.name + path_text(read.keys[:count])
        if isinstance(key, str) and not (shape.can_be("object") and not shape.lacks(key)):
            path = owner + path_text([key])
            if context.may_be_missing(read):
                _check_optional(path, key, shape, at, findings)
            else:
                message = _undefined(owner, key, shape, at, context)
                certain = shape.others is not ExtraKeys.UNDECLARED
                findings.add("undefined-key", at, message, near=path, certain=certain)
            return
        shape = shape.at(key)


def _check_optional(path: str, key: str, shape: Shape, at: Location, findings: Findings) -> None:
    if close := lookalike(key, shape.fields):
        message = f"{path} is never defined, but {close!r} is. Is it a misspelling?"
        findings.add("similar-name", at, message, near=path)


def _undefined(owner: str, key: str, shape: Shape, at: Location, context: Context) -> str:
    if not shape.can_be("object"):
        return f"{owner} is {shape}, so it has no key {key!r}."
    if owner == "state":
        return (
            f"Nothing before this provides state{path_text([key])}.{why_absent(key, at, context)}"
        )
    return f"{owner} has no key {key!r}.{hint(key, shape.fields, 'It has')}"


def why_absent(key: str, at: Location, context: Context) -> str:
    """Why the state lacks a key here, or what it has instead."""
    return context.why_missing(key, at) or hint(key, context.state.fields, "The state has")
