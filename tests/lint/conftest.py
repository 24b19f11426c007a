import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from queuety.lint import lint

HEADER = """workflow: w
input: {properties: {n: {type: integer}, word: {type: string}, rows: {type: array}}}
steps:
"""


class Case(NamedTuple):
    severity: str
    code: str
    words: str
    text: str

    def fault(self):
        return self._files(r"\1")

    def near_miss(self):
        return self._files(r"\2")

    def _files(self, variant):
        text = re.sub(r"«(.*?)¦(.*?)»", variant, self.text, flags=re.DOTALL)
        return ((HEADER if text.startswith("-") else "") + text).split("+++\n")


_TEXT = Path(__file__).with_name("cases.txt").read_text(encoding="utf-8")
CASES = [Case(*it) for it in re.findall(r"(?ms)^=== (\w+) (\S+): (.*?)\n(.*?)(?=^===|\Z)", _TEXT)]


@pytest.fixture(params=CASES, ids=lambda case: f"{case.code} {case.words}")
def case(request):
    return request.param


@pytest.fixture
def cases():
    return CASES


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in an empty project, whose handlers are in `lint_handlers`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)

    def write(name, content):
        file = Path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return file

    return write


@pytest.fixture
def check(write):
    """Lints one text. `h:` is short for the handlers' module."""

    def check(text, scenario=None, **options):
        write("definitions/main.yaml", text.replace(" h:", " lint_handlers:").lstrip("\n"))
        if scenario:
            write("definitions/main.test.yaml", scenario.replace(" h:", " lint_handlers:"))
        return lint(["definitions"], **options)

    return check
