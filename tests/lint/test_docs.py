import re
from pathlib import Path

import pytest

from queuety.lint import lint
from queuety.lint.checks import CODES, UNSILENCEABLE, WARNINGS
from queuety.lint.formats import render

DOCS = Path(__file__).parents[2] / "docs"
LINT, LANGUAGE = ((DOCS / name).read_text(encoding="utf-8") for name in ("lint.md", "language.md"))
EXAMPLES = re.findall(r"(?s)```yaml\n((?:workflow|machine|resources): .*?)```", LINT + LANGUAGE)
SAMPLE = """\
workflow: welcome
input: {properties: {user_id: {type: integer}}}
steps:
  - call: lint_handlers:load_user
  - for_each: [1, 2]
    steps: [call: lint_handlers:double]
  - set: {to: "{{ state.emial }}"}
"""


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda text: text.split()[1])
def test_examples_are_valid(write, example):
    assert lint([write("example.yaml", example)], import_handlers=False).problems == []


def test_the_sample_output_is_real(write):
    problems = lint([write("definitions/welcome.yaml", SAMPLE)]).problems
    assert f"```text\n{render(problems)}\n```" in LINT


def test_every_check_is_listed_with_its_severity():
    row = re.compile(r"(?m)^\| `([a-z-]+)` \| (error|warning) \|")
    expected = {code: "warning" if code in WARNINGS else "error" for code in CODES}
    assert dict(row.findall(LINT)) == expected
    assert dict(row.findall(LINT.partition("## Other checks")[0])).keys() == UNSILENCEABLE
