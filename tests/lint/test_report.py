import json

import pytest

from queuety.lint import Problem
from queuety.lint.formats import render

MANY_FAULTS = """
workflow: w
input: {properties: {}}
steps:
  - call: h:load_user
    save_ass: user
  - call: h:nothin
    timeout: soon
  - set:
      a: >
        first {{ state.user }}
        then {{ rnu.id }}
  - 12
  - start: nobody
"""


def test_all_problems_come_at_once_with_no_follow_on_errors(check):
    report = check(MANY_FAULTS)
    assert [(it.line, it.column, it.code) for it in report.problems] == [
        (5, 5, "unknown-key"),
        (6, 11, "unknown-handler"),
        (7, 14, "bad-duration"),
        (11, 17, "unknown-name"),
        (12, 5, "bad-value"),
        (13, 12, "unknown-definition"),
    ]
    assert report.documents == []


def test_configs_are_read_only_where_handlers_are_imported(check):
    text = "workflow: w\nsteps: [call: h:Configured, call: h:nothing]"
    config = {"queue": "slow", "timeout": 60, "backoff": ["1s", 5]}
    assert check(text).configs == {"w": {"lint_handlers:Configured": config}}
    report = check(text.replace("nothing", "absent"), import_handlers=False)
    assert (report.problems, report.configs) == ([], {"w": {}})


def test_what_a_module_prints_stays_out_of_the_results(check, write, monkeypatch, capsys):
    monkeypatch.syspath_prepend(
        write("chatty.py", "print('hello')\ndef go(): ...").parent.resolve()
    )
    assert check("workflow: w\nsteps: [call: chatty:go]").problems == []
    assert capsys.readouterr() == ("", "hello\n")


SILENCED = """\
{top}
workflow: w
input: {{properties: {{}}}}
steps:
  {above}
  - set:  {beside}
      a: "{{{{ state.x }}}}"
  - set:
      b: "{{{{ state.y }}}}"
"""


@pytest.mark.parametrize(
    ("where", "comment", "lines"),
    [
        ("beside", "ignore[undefined-key]", [9]),
        ("above", "ignore[wrong-type, undefined-key] it comes from the caller", [9]),
        ("beside", "ignore[wrong-type]", [7, 9]),
        ("top", "ignore-file[undefined-key]", []),
    ],
)
def test_a_comment_silences_one_check_in_one_place(check, where, comment, lines):
    comments = dict.fromkeys(("top", "above", "beside"), "#") | {where: f"# queuety: {comment}"}
    assert [problem.line for problem in check(SILENCED.format(**comments)).problems] == lines


def test_what_the_engine_relies_on_cannot_be_silenced(check):
    report = check("machine: m\nstates: {a: {on: {go: b}}}  # queuety: ignore[unknown-state]")
    assert {problem.code for problem in report.problems} == {"unknown-state", "bad-silence"}


PROBLEM = Problem("a,b.yaml", 12, 6, "error", "yaml", "100% \x1b[2J\n::wrong", "名前:\t\x07x")


def test_text_has_a_caret_and_no_control_characters():
    assert render([PROBLEM]).splitlines() == [
        r"a,b.yaml:12:6: error: 100% \x1b[2J\n::wrong [yaml]",
        r" 12 | 名前:\t\x07x",
        r"    |            ^",
    ]


def test_a_long_line_is_cut_around_the_caret():
    problem = Problem("a.yaml", 1, 5001, "error", "yaml", "No.", "a" * 5000 + "X" + "b" * 5000)
    _, source, caret = render([problem]).splitlines()
    assert len(source) < 140
    assert source[caret.index("^")] == "X"


def test_json():
    (row,) = json.loads(render([PROBLEM], "json"))
    assert list(row) == ["file", "line", "column", "severity", "code", "message"]
    assert row["message"] == PROBLEM.message


def test_github():
    assert render([PROBLEM], "github") == (
        r"::error file=a%2Cb.yaml,line=12,col=6,title=yaml::100%25 \x1b[2J\n::wrong"
    )
