"""Misspells each key, name, handler and event of the examples in turn, and lints the result."""

import random
import re
import shutil
from pathlib import Path

import pytest
import yaml

from queuety.lint import lint

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "definitions", *sorted(ROOT.glob("examples/*/definitions"))]
SAMPLE = 300
WORD = re.compile(r"[A-Za-z_]\w+")
TEMPLATE = re.compile(r"\{\{.*?\}\}", re.DOTALL)
# Any text is right for these keys, so there is no mistake to catch.
FREE_TEXT = {"description", "version", "message", "default", "pattern", "fail", "name"}
DATA = {"set", "with", "output", "payload", "fail", "idempotency_key", "key"}


def tokens(node, text, keys=()):
    """The span of each word that is a key, a name or part of an expression."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from words(text, key.start_mark.index, key.end_mark.index)
            yield from tokens(value, text, (*keys, key.value))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from tokens(item, text, keys)
    elif "{{" in node.value:
        for template in TEMPLATE.finditer(text, node.start_mark.index, node.end_mark.index):
            yield from words(text, *template.span())
    elif keys[-1] not in FREE_TEXT and DATA.isdisjoint(keys):
        yield from words(text, node.start_mark.index, node.end_mark.index)


def words(text, start, end):
    return (word.span() for word in WORD.finditer(text, start, end))


def misspell(word, chance):
    at = chance.randrange(1, len(word))
    swapped = word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :]
    slips = {word[:at] + word[at + 1 :], word[:at] + word[at] + word[at:], swapped} - {word}
    return chance.choice(sorted(slips))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    for folder in FOLDERS:
        monkeypatch.syspath_prepend(folder.parent)
    return [shutil.copytree(it, tmp_path / str(n)) for n, it in enumerate(FOLDERS)]


def test_the_examples_have_no_problems(folders):
    assert [problem for folder in folders for problem in lint([folder]).problems] == []


def test_lint_catches_95_percent_of_misspellings(folders):
    files = sorted(
        it for folder in folders for it in folder.glob("*.yaml") if ".test" not in it.name
    )
    texts = {file: file.read_text(encoding="utf-8") for file in files}
    spans = {
        (file, *span)
        for file, text in texts.items()
        for document in yaml.compose_all(text)
        for span in tokens(document, text)
    }
    chance, missed = random.Random(0), []
    for file, start, end in chance.sample(sorted(spans), SAMPLE):
        text = texts[file]
        slip = misspell(text[start:end], chance)
        file.write_text(text[:start] + slip + text[end:], encoding="utf-8")
        if not lint([file.parent]).problems:
            missed.append(f"{file.name}:{text.count(chr(10), 0, start) + 1}: {slip}")
        file.write_text(text, encoding="utf-8")
    print(f"caught {SAMPLE - len(missed)} of {SAMPLE}, from {len(spans)} tokens; missed {missed}")
    assert len(missed) <= SAMPLE * 0.05
