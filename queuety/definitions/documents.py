"""Documents as they are written in files, and the files that hold them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from queuety.definitions.canonical import KINDS, canonical, digest
from queuety.definitions.loader import Node, Position, YamlError, parse, split_lines
from queuety.definitions.steps import Location
from queuety.definitions.text_options import with_text_as_typed
from queuety.values import Json, JsonObject

MAX_FILE_BYTES = 2 * 1024 * 1024
_SUFFIXES = (".yaml", ".yml")
_IGNORED_PREFIXES = (".", "#", "~")
_IGNORED_FOLDERS = ("__pycache__", "__MACOSX", "node_modules")


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """A definition, resources or a scenario. Most properties need it to fit its schema."""

    file: Path
    source: str  # the document's text within its file
    root: Node
    errors: tuple[YamlError, ...] = ()  # faults that didn't stop it from being read

    def __repr__(self) -> str:
        return f"<Document {self.file}:{self.root.start.line}>"

    @cached_property
    def written(self) -> Json:
        """The value as it is written, with a `version` and text options as they were typed."""
        value, version = with_text_as_typed(self.root), self.root.children.get("version")
        if version is None or version.value is None or version.text is None:
            return value
        return {**value, "version": version.text}

    @cached_property
    def kind(self) -> str:
        """`workflow`, `machine`, `resources` or `test`; empty where it has none of those keys."""
        return next((kind for kind in (*KINDS, "test") if kind in self.root.keys), "")

    @cached_property
    def content(self) -> JsonObject:
        """The canonical JSON, which is hashed and stored. A scenario stays as it is written."""
        return dict(self.written) if self.kind == "test" else canonical(self.written)

    @cached_property
    def hash(self) -> str:
        return digest(self.content)

    @property
    def name(self) -> str:
        return str(self.written[self.kind])

    @property
    def version(self) -> str | None:
        version: str | None = self.written.get("version")
        return version

    @property
    def description(self) -> str | None:
        description: str | None = self.written.get("description")
        return description

    def node(self, location: Location) -> Node:
        """What is written at a location, or else the nearest thing around it."""
        node = self.root
        for key in location:
            if key not in node.children:
                break
            node = node.children[key]
        return node

    def position(self, location: Location, *, key: bool = False) -> Position:
        """The line and column of the value at a location, or of its key."""
        node = self.node(location)
        if location and (key or not node.text):
            return self.node(location[:-1]).keys.get(location[-1], node.start)
        return node.start


def read_text(file: Path) -> str:
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        message = f"This file is over {MAX_FILE_BYTES >> 20} MiB. Split it into several."
        raise YamlError("file-limit", message, Position(1, 1))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        position = Position(data.count(b"\n", 0, error.start) + 1, 1)
        raise YamlError("encoding", "This file is not UTF-8. Save it as UTF-8.", position) from None


def load_documents(text: str, file: Path) -> Iterator[Document]:
    """Raises YamlError at a fault that can't be read past."""
    lines = split_lines(text)
    for parsed in parse(text):
        source = "\n".join(lines[parsed.lines.start : parsed.lines.stop])
        yield Document(file, f"{source}\n", parsed.root, tuple(parsed.errors))


def is_yaml_file(file: Path) -> bool:
    named_so = file.suffix.lower() in _SUFFIXES and not file.name.startswith(_IGNORED_PREFIXES)
    return named_so and (file.is_file() or not file.exists())  # a broken link is worth an error


def is_scenario_file(file: Path) -> bool:
    return file.stem.lower().endswith(".test")


def find_files(folder: Path) -> Iterator[Path]:
    """The YAML files under a folder, in a fixed order, without hidden and editors' files."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        real = os.path.realpath(parent)
        if real in seen or "pyvenv.cfg" in names:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name not in _IGNORED_FOLDERS
        )
        yield from filter(is_yaml_file, (Path(parent, name) for name in sorted(names)))


def _raise(error: OSError) -> None:
    raise error
