"""The small project that `queuety init` writes."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from queuety.definitions.schemas import SCHEMA_KINDS, load_schema
from queuety.errors import InvalidInput

_TEMPLATE = Path(__file__).parent / "template"
_SUFFIX = ".template"  # so that no tool takes these files for queuety's own


def write_project(directory: str | os.PathLike[str]) -> list[Path]:
    """Writes the files that are not there yet, and returns those."""
    files = ((Path(directory, name), text) for name, text in _files())
    try:
        return [file for file, text in files if _create(file, text)]
    except OSError as error:
        raise InvalidInput(
            f"Can't write {error.filename or directory}: {error.strerror}. "
            "Name a folder that you can write to."
        ) from None


def _files() -> Iterator[tuple[Path, str]]:
    for source in sorted(_TEMPLATE.rglob(f"*{_SUFFIX}")):
        yield source.relative_to(_TEMPLATE).with_suffix(""), source.read_text(encoding="utf-8")
    for kind in SCHEMA_KINDS:
        schema = json.dumps(load_schema(kind), indent=2)
        yield Path(".queuety", f"{kind}.schema.json"), f"{schema}\n"


def _create(file: Path, text: str) -> bool:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    return True
