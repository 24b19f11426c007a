"""Finds a definition by name or by file, for the verbs that need no `apply`."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from queuety.client.arguments import DEFAULT_FOLDER, PathLike
from queuety.client.publishing import applied_models
from queuety.client.revisions import Revision, revisions_in
from queuety.definitions.model import Definition, Resources
from queuety.errors import InvalidInput, NotFound, did_you_mean
from queuety.store.database import Database
from queuety.turn import catalog

if TYPE_CHECKING:
    from queuety.lint import Report


@dataclass
class Found:
    definition: Definition
    unapplied: dict[str, Revision] = field(default_factory=dict)  # from files: it and its callees
    resources: list[Resources] = field(default_factory=list)


def diagram(database: Database, app_dir: str, target: PathLike, format: str) -> str:
    from queuety import graph

    if format not in ("mermaid", "dot"):
        raise InvalidInput(f"{format!r} is not a format of diagrams. Use mermaid or dot.")
    found = find_definition(database, app_dir, target, import_handlers=False).definition
    return graph.mermaid(found) if format == "mermaid" else graph.dot(found)


def find_definition(
    database: Database, app_dir: str, target: PathLike, import_handlers: bool = True
) -> Found:
    """A file gives its main definition. A name is sought as applied, then in definitions/."""
    path, name = Path(target), None
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        name = str(target)
        try:
            return Found(database.read(lambda tx: catalog.current(tx, str(target))))
        except NotFound as error:
            files = _files_in(Path(DEFAULT_FOLDER))
            if name not in files:
                raise NotFound(
                    f"{error}{did_you_mean(name, files)}" if files else str(error)
                ) from None
            path = files[name]
    report = _lint(database, app_dir, path, import_handlers)
    own = [each.name for each in report.documents if each.kind != "resources"]
    if not own:
        raise InvalidInput(f"{path} holds no workflow and no machine.")
    revisions = revisions_in(report, [*report.nearby, *report.documents])
    runnable = {key: each for key, each in revisions.items() if each.model.kind != "resources"}
    callees = {callee for each in own for callee in runnable[each].model.callees}
    name = name or next((each for each in own if each not in callees), own[0])
    resources = [each.model for key, each in revisions.items() if key not in runnable]
    return Found(runnable[name].model, runnable, resources)


def _lint(database: Database, app_dir: str, file: Path, import_handlers: bool) -> "Report":
    """The definitions that a file starts are looked for beside it, then among those applied."""
    from queuety.client.linting import lint_files, require_valid

    report = lint_files(app_dir, [file], None, import_handlers)
    if report.errors and (applied := applied_models(database)):
        report = lint_files(app_dir, [file], applied, import_handlers)
    return require_valid(report)


def _files_in(folder: Path) -> dict[str, Path]:
    """The file of each definition under a folder, passing over those that can't be read."""
    from queuety.definitions.documents import find_files, load_documents, read_text
    from queuety.definitions.loader import YamlError

    files: dict[str, Path] = {}
    for file in find_files(folder) if folder.is_dir() else ():
        with suppress(YamlError, OSError):
            documents = load_documents(read_text(file), file)
            files |= {each.name: file for each in documents if each.kind in ("workflow", "machine")}
    return files
