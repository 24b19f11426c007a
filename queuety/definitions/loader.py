"""Reads YAML 1.2 into JSON values that remember where they were written.

The tree is composed here from libyaml's events, since its own composer recurses without limit
and PyYAML's constructors follow YAML 1.1.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from queuety.definitions import scalars
from queuety.errors import InvalidDefinition, did_you_mean
from queuety.values import Json

MAX_NESTING = 64
MAX_VALUES = 200_000  # in a file, with its aliases expanded
MAX_CHARACTERS = 8 * 1024 * 1024  # in a file, with its aliases expanded

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE = -1  # stands for the key `<<`, and can be no real key or index
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": int, "float": int | float, "bool": bool, "null": type(None)}
_UNQUOTED_TEMPLATE = re.compile(r"(?:^|[:,\[-])\s*\{[{%]|\{\{$")
_TOO_DEEP = f"This is nested over {MAX_NESTING} levels deep. Move a part to a child workflow."
_QUOTE_IT = 'YAML reads an unquoted {{ as a mapping. Put the value in quotes: "{{ ... }}".'


class Position(NamedTuple):
    line: int  # lines and columns count from 1
    column: int


class YamlError(InvalidDefinition):
    def __init__(self, code: str, message: str, position: Position) -> None:
        super().__init__(message)
        self.code = code
        self.position = position


@dataclass(slots=True)
class Node:
    value: Json
    start: Position
    end: Position
    text: str | None = None  # a scalar, as typed
    children: dict[str | int, "Node"] = field(default_factory=dict)
    keys: dict[str | int, Position] = field(default_factory=dict)
    # The size of the value with its aliases expanded: `values`, `characters` and `height`.
    values: int = 1
    characters: int = 0
    height: int = 0


@dataclass
class Parsed:
    """One YAML document, with the faults that didn't stop it from being read."""

    root: Node
    lines: range  # the document's lines in its file, counted from 0, with the comments above it
    errors: list[YamlError]


def parse(text: str) -> Iterator[Parsed]:
    """The documents of a file. Raises YamlError at a fault that can't be read past."""
    try:
        yield from _Composer(text).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, split_lines(text)) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        before = split_lines(text.partition(character)[0])
        raise YamlError(
            "yaml",
            f"YAML does not allow the character U+{ord(character):04X}. Remove it, "
            "and save the file as UTF-8.",
            Position(len(before), len(before[-1]) + 1),
        ) from None


def split_lines(text: str) -> list[str]:
    """Lines as libyaml counts them."""
    return re.split("\r\n|[\n\r\x85\u2028\u2029]", text)


def _syntax_error(error: yaml.MarkedYAMLError, lines: list[str]) -> YamlError:
    position = _position(error.problem_mark)
    line = "".join(lines[position.line - 1 : position.line])
    if template := _UNQUOTED_TEMPLATE.search(line[: position.column + 1]):
        return YamlError(
            "unquoted-template", _QUOTE_IT, position._replace(column=template.end() - 1)
        )
    if "nesting depth" in str(error.problem):  # libyaml's scanner reads ahead of the composer
        return YamlError("file-limit", _TOO_DEEP, position)
    message = f"This is not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 != position.line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return YamlError("yaml", f"{message}.{_likely_fix(error, lines, position)}", position)


def _likely_fix(error: yaml.MarkedYAMLError, lines: list[str], at: Position) -> str:
    line = "".join(lines[at.line - 1 : at.line])
    if "\t" in line[: at.column]:
        return " Indent with spaces, not tabs."
    if line.startswith("```"):
        return " Remove the Markdown fence."
    if "alias" in str(error.context) or "anchor" in str(error.context):
        return " Put quotes around text that starts with * or &."
    for number, text in enumerate(lines[: at.line], 1):
        if re.search(r"(^ *-?|:)\xa0", text):
            return f" Line {number} has a no-break space (U+00A0). Type a plain space there."
    if "mapping values" in str(error.problem):
        return " Check the indentation, and quote any text that holds ': '."
    return ""


def _position(mark: Any) -> Position:
    return Position(mark.line + 1, mark.column + 1)


class _Composer:
    def __init__(self, text: str) -> None:
        self.events = yaml.parse(text, _Parser)
        self.anchors: dict[str, Node] = {}
        self.errors: list[YamlError] = []
        self.values = self.characters = 0

    def documents(self) -> Iterator[Parsed]:
        first_line = 0
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors, self.errors = {}, []
                root = self._node(next(self.events), depth=0)
                end = _position(next(self.events).end_mark)
                last_line = end.line - (end.column == 1)
                if root.text != "":
                    yield Parsed(root, range(first_line, last_line), self.errors)
                    first_line = last_line

    def _node(self, event: Any, depth: int) -> Node:
        node = Node(None, _position(event.start_mark), _position(event.end_mark))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", node.start, depth)
        before = self.values, self.characters
        self._count(1, len(getattr(event, "value", "")), depth, node.start)
        if isinstance(event, yaml.ScalarEvent):
            node.text, node.value = event.value, self._scalar(event, node.start)
        else:
            self._collection(node, event, depth + 1)
        node.values, node.characters = self.values - before[0], self.characters - before[1]
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _alias(self, name: str, at: Position, depth: int) -> Node:
        if name not in self.anchors:
            message = f"No anchor &{name} is complete before this point of the document."
            raise YamlError("yaml", message + did_you_mean(name, self.anchors), at)
        node = self.anchors[name]
        self._count(node.values, node.characters, depth + node.height, at)
        return node

    def _count(self, values: int, characters: int, depth: int, at: Position) -> None:
        self.values += values
        self.characters += characters
        if depth > MAX_NESTING:
            raise YamlError("file-limit", _TOO_DEEP, at)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            message = (
                f"With its aliases expanded, this file holds over {MAX_VALUES:,} values or "
                f"{MAX_CHARACTERS >> 20} MiB of text. Split it, or pass the data as a payload."
            )
            raise YamlError("file-limit", message, at)

    def _scalar(self, event: Any, at: Position) -> Json:
        tag = (event.tag or "").removeprefix(_TAG)
        if tag in ("str", "!") or (event.style and not tag):
            return event.value
        try:
            value = scalars.resolve(event.value)
        except ValueError as error:
            self.errors.append(YamlError("yaml", str(error), at))
            return event.value
        if tag and not isinstance(value, _TAGGED_TYPES.get(tag, ())):
            self._refuse_tag(event.tag, at)
        return value

    def _refuse_tag(self, tag: str, at: Position) -> None:
        name = tag.replace(_TAG, "!!")
        message = f"The tag {name} can't be used here. Quote text that starts with !."
        self.errors.append(YamlError("yaml", message, at))

    def _collection(self, node: Node, start: Any, depth: int) -> None:
        if start.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            self._refuse_tag(start.tag, node.start)
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            if is_mapping:
                self._entry(node, event, depth)
            else:
                node.children[len(node.children)] = self._node(event, depth)
        node.end = _position(event.end_mark)
        self._merge(node)
        node.height = 1 + max((child.height for child in node.children.values()), default=0)
        values = {key: child.value for key, child in node.children.items()}
        node.value = values if is_mapping else list(values.values())

    def _entry(self, mapping: Node, event: Any, depth: int) -> None:
        at = _position(event.start_mark)
        if isinstance(event, yaml.MappingStartEvent) and event.flow_style:
            raise YamlError("unquoted-template", _QUOTE_IT, mapping.start)
        text = self._node(event, depth).text
        if text is None:
            raise YamlError("yaml", "A key has to be text, not a list or a mapping.", at)
        key = _MERGE if text == "<<" and not getattr(event, "style", None) else text
        value = self._node(next(self.events), depth)
        if key in mapping.keys:
            message = (
                f"The key {text!r} is on line {mapping.keys[key].line} and again on line "
                f"{at.line}. Remove or rename one."
            )
            self.errors.append(YamlError("duplicate-key", message, at))
        else:
            mapping.children[key], mapping.keys[key] = value, at

    def _merge(self, mapping: Node) -> None:
        """The merged keys take the place of `<<`. The mapping's own values override theirs."""
        if (merged := mapping.children.get(_MERGE)) is None:
            return
        at = mapping.keys.pop(_MERGE)
        inherited: dict[str | int, Node] = {}
        for source in merged.children.values() if isinstance(merged.value, list) else [merged]:
            if not isinstance(source.value, dict):
                raise YamlError("yaml", "`<<` takes a mapping, or a list of mappings.", at)
            for key, child in source.children.items():
                inherited.setdefault(key, child)
                mapping.keys.setdefault(key, source.keys[key])
        children = inherited | mapping.children
        order = (
            each for key in mapping.children for each in (inherited if key == _MERGE else [key])
        )
        mapping.children = {key: children[key] for key in order}
