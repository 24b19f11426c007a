import jsonschema

from queuety.definitions.schemas import load_schema
from queuety.lint.checks import CODES


def test_the_fault_is_found_and_nothing_else(check, case):
    problems = check(*case.fault()).problems
    assert [(it.severity, it.code) for it in problems] == [(case.severity, case.code)], problems
    assert case.words in problems[0].message


def test_the_near_miss_passes_lint_and_the_published_schema(check, case):
    report = check(*case.near_miss())
    assert report.problems == []
    assert report.documents
    for document in (*report.documents, *report.scenarios):
        jsonschema.Draft202012Validator(load_schema(document.kind)).validate(document.written)


def test_every_check_has_a_case(cases):
    about_files = {"no-definitions", "unreadable-file", "encoding", "file-limit"}  # in test_files
    assert {case.code for case in cases} == CODES - about_files
