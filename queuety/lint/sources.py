"""From the paths that a user names to the documents in them."""

from collections.abc import Iterable
from pathlib import Path

from queuety.definitions.canonical import KINDS
from queuety.definitions.documents import (
    Document,
    find_files,
    is_scenario_file,
    load_documents,
    read_text,
)
from queuety.definitions.loader import YamlError, split_lines
from queuety.lint.problems import FileFindings, Findings, Problem
from queuety.lint.spelling import hint, lookalike

_START = (1, 1)


class Sources:
    """Reads each file once, however often it is named."""

    def __init__(self, skip: Iterable[Path] = ()) -> None:
        self.documents: list[Findings] = []
        self._findings: list[FileFindings] = []
        self.files = dict.fromkeys(skip, True)  # by real path: whether it holds anything of ours

    def problems(self) -> list[Problem]:
        return sorted({problem for file in self._findings for problem in file.problems})

    def add(self, path: Path) -> None:
        try:
            if not path.exists():
                self._refuse(
                    path, "no-definitions", f"There is no such file or folder.{_near(path)}"
                )
            elif not self._read_all(path):
                message = "This holds no definitions. They are .yaml or .yml files with a "
                self._refuse(
                    path, "no-definitions", f"{message}workflow, machine or resources key."
                )
        except OSError as error:
            self._unreadable(path, error)

    def _read_all(self, path: Path) -> bool:
        named = not path.is_dir()
        found = [self.read(file, named=named) for file in ([path] if named else find_files(path))]
        return any(found)

    def read(self, file: Path, *, named: bool = False) -> bool:
        real = file.resolve()
        if real not in self.files:
            self.files[real] = self._read(file, named)
        return self.files[real]

    def _read(self, file: Path, named: bool) -> bool:
        findings, before = FileFindings(file), len(self.documents)
        try:
            text = read_text(file)
            findings = FileFindings(file, split_lines(text))
            for document in load_documents(text, file):
                self._take(Findings(document, findings), named)
        except YamlError as error:
            findings.add(error.code, error.position, str(error))
        except OSError as error:
            self._unreadable(file, error)
            return True
        self._findings.append(findings)
        return bool(findings.problems) or len(self.documents) > before

    def _take(self, findings: Findings, named: bool) -> None:
        document = findings.document
        if not (document.kind or named or _resembles_ours(document)):
            return
        for error in document.errors:
            findings.has_errors |= findings.file.add(error.code, error.position, str(error))
        if fault := _kind_fault(document):
            findings.add("document-kind", (), fault)
        else:
            self.documents.append(findings)

    def _unreadable(self, path: Path, error: OSError) -> None:
        path = Path(error.filename or path)
        self._refuse(path, "unreadable-file", f"This can't be read: {error.strerror}.")

    def _refuse(self, path: Path, code: str, message: str) -> None:
        self._findings.append(findings := FileFindings(path))
        findings.add(code, _START, message)


def _near(path: Path) -> str:
    siblings = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    return hint(path.name, siblings)


def _resembles_ours(document: Document) -> bool:
    """A definition with a misspelt key must not pass for some other tool's file."""
    keys = [str(key).casefold() for key in document.root.keys]
    return is_scenario_file(document.file) or any(
        key in (*KINDS, "steps", "states", "queues") or lookalike(key, KINDS) for key in keys
    )


def _kind_fault(document: Document) -> str:
    in_scenario_file = is_scenario_file(document.file)
    if not document.kind:
        wanted = ("test",) if in_scenario_file else KINDS
        guess = next(filter(None, (hint(str(key), wanted) for key in document.root.keys)), "")
        return f"A document here is a mapping with `{': NAME` or `'.join(wanted)}: NAME`.{guess}"
    if in_scenario_file and document.kind != "test":
        return "A *.test.yaml file holds only scenarios. Move this to a file of its own."
    if document.kind == "test" and not in_scenario_file:
        return "A scenario belongs in a file whose name ends with .test.yaml."
    return ""
