"""Definitions in files that were not named, but lie beside those that were."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from queuety.definitions.documents import find_files, is_scenario_file, is_yaml_file
from queuety.lint.handlers import Handlers
from queuety.lint.preparing import PreparedDocument, prepare
from queuety.lint.problems import Findings
from queuety.lint.sources import Sources

_DEFAULT_FOLDER = "definitions"


class Neighbours:
    """Read only when a reference needs one of them. Their own problems are not reported."""

    def __init__(self, paths: Sequence[Path], named: Sources, handlers: Handlers) -> None:
        self.paths = paths
        self.named = named
        self.handlers = handlers
        self._entries: dict[str, PreparedDocument | None] = {}

    @cached_property
    def by_name(self) -> dict[str, Findings]:
        beside = Sources(skip=self.named.files)
        with suppress(OSError):
            for file in self._files():
                if not is_scenario_file(file):
                    beside.read(file)
        return {findings.document.name: findings for findings in beside.documents}

    def entry(self, name: str) -> PreparedDocument | None:
        if name in self.by_name and name not in self._entries:
            entry = prepare(self.by_name[name], self.handlers)
            self._entries[name] = entry if entry and not entry.findings.is_partial else None
        return self._entries.get(name)

    def _files(self) -> Iterator[Path]:
        """The files of the `definitions` folder around each path, or else of its own folder."""
        only_scenarios = all(each.document.kind == "test" for each in self.named.documents)
        trees = {Path(_DEFAULT_FOLDER).resolve()} if only_scenarios else set()
        folders = set()
        for path in (path.resolve() for path in self.paths):
            if tree := next((each for each in path.parents if each.name == _DEFAULT_FOLDER), None):
                trees.add(tree)
            elif path.is_file():
                folders.add(path.parent)
        for tree in sorted(filter(Path.is_dir, trees)):
            yield from find_files(tree)
        for folder in sorted(folders):
            yield from filter(is_yaml_file, sorted(folder.iterdir()))
