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
from queuety.definitions.loader import Node, YamlError, split_lines
from queuety.lint.problems import FileFindings, Findings, Problem
from queuety.lint.spelling import hint, lookalike

_START = (1, 1)
_BODY_KEYS = ("steps", "states", "queues", "groups")
# Step keys that tell a queuety file from a CI file, which also has `steps`.
_OWN_STEP_KEYS = ("call", "set", "wait_for", "for_each", "repeat")
# Top-level keys that mark a file as queuety's. Other tools use `groups` too, so it is left out.
_OWN_KEYS = (*KINDS, "steps", "states", "queues")


class Sources:
    """Reads each file once, however often it is named."""

    def __init__(self, skip: Iterable[Path] = ()) -> None:
        self.documents: list[Findings] = []
        self._findings: list[FileFindings] = []
        # For each file read, by its resolved path: whether it is a queuety file.
        self.files = dict.fromkeys(skip, True)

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
            others = []
            for document in load_documents(text, file):
                if document.kind or named or _resembles_ours(document):
                    self._take(Findings(document, findings))
                else:
                    others.append(document)
            # Beside a definition, such a document was probably cut off it by a stray `---`.
            for document in others if len(self.documents) > before else ():
                self._take(Findings(document, findings))
        except YamlError as error:
            findings.add(error.code, error.position, str(error))
        except OSError as error:
            self._unreadable(file, error)
            return True
        self._findings.append(findings)
        return bool(findings.problems) or len(self.documents) > before

    def _take(self, findings: Findings) -> None:
        document = findings.document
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
    """Whether a document of no kind looks like a mistyped definition, not another tool's file."""
    root = document.root
    return (
        is_scenario_file(document.file)
        or any(key in _OWN_KEYS or lookalike(key, KINDS) for key in _keys(root))
        or (root.text or "").casefold().startswith(KINDS)  # as in `workflow:name`, with no space
        or _wraps_a_definition(root)
        or _lists_our_steps(root)
    )


def _wraps_a_definition(node: Node, in_mapping: bool = False) -> bool:
    """Whether a definition was written as an item of a list, or under some key."""
    keys = _keys(node)
    is_named = any(kind in keys and keys[kind].text for kind in KINDS)
    # Other tools use `workflow: NAME` as a setting, so under a key it takes a body too.
    if is_named and not (in_mapping and keys.keys().isdisjoint(_BODY_KEYS)):
        return True
    if in_mapping and (_lists_our_steps(keys.get("steps")) or list(keys) == ["states"]):
        return True
    in_mapping = in_mapping or bool(keys)
    return any(_wraps_a_definition(child, in_mapping) for child in node.children.values())


def _lists_our_steps(node: Node | None) -> bool:
    items = node.children.values() if node and isinstance(node.value, list) else ()
    return any(key in _OWN_STEP_KEYS for item in items for key in item.keys)


def _keys(node: Node) -> dict[str, Node]:
    return {str(key).casefold(): node.children[key] for key in node.keys}


def _kind_fault(document: Document) -> str:
    in_scenario_file = is_scenario_file(document.file)
    if not document.kind:
        wanted = ("test",) if in_scenario_file else KINDS
        guess = next(filter(None, (hint(str(key), wanted) for key in document.root.keys)), "")
        if isinstance(document.root.value, list):
            guess = " This one is a list. Remove the `-`, and separate documents with `---`."
        elif _wraps_a_definition(document.root):
            guess = " Move the definition in this one to the top level."
        return f"A document here is a mapping with `{': NAME` or `'.join(wanted)}: NAME`.{guess}"
    if in_scenario_file and document.kind != "test":
        return "A *.test.yaml file holds only scenarios. Move this to a file of its own."
    if document.kind == "test" and not in_scenario_file:
        return "A scenario belongs in a file whose name ends with .test.yaml."
    return ""
