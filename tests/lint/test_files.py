"""Finding and reading files as people really save them."""

import pytest

from queuety.definitions.build import build
from queuety.definitions.documents import MAX_FILE_BYTES
from queuety.lint import lint

CHILD = "workflow: kind\nsteps:\n  - set:\n      gruß: |\n        你好\n        you\n"
PARENT = "workflow: parent\nsteps: [workflow: kind]\n"


def codes(report):
    return [problem.code for problem in report.problems]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", CHILD.encode("utf-8-sig")),
        ("a.yaml", CHILD.replace("\n", "\r\n").encode()),
        ("a.yaml", f"\n\n---\n{CHILD}\n\n---\n".encode()),
        ("a.yaml", f"%YAML 1.2\n---\n{CHILD}...\n".encode()),
        ("my földer/A B.YML", CHILD.encode()),
    ],
)
def test_the_way_of_saving_changes_nothing(write, name, content):
    (clean,) = lint([write("clean.yaml", CHILD)]).documents
    write(f"definitions/{name}", content)
    assert [document.hash for document in lint(["definitions"]).documents] == [clean.hash]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (CHILD.encode("utf-16"), "encoding"),
        ("workflow: gruß".encode("cp1252"), "encoding"),
        (b"workflow: a\x00b", "yaml"),
        (b"#" * (MAX_FILE_BYTES + 1), "file-limit"),
        (b"# nothing yet\n", "no-definitions"),
        (b"services: {}", "document-kind"),
        (b"test: misplaced", "document-kind"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_a_file_that_cannot_be_used_says_why(write, content, code):
    assert codes(lint([write("a.yaml", content)])) == [code]


def test_a_file_just_under_the_limit(write):
    content = CHILD.encode().ljust(MAX_FILE_BYTES, b"#")
    assert lint([write("a.yaml", content)]).problems == []


def test_stray_files_do_no_harm(write):
    file = write("definitions/a.yaml", CHILD)
    for name in ("._a.yaml", ".#a.yaml", "a.yaml~", "~$a.yaml", "README.md", ".git/a.yaml"):
        write(f"definitions/{name}", b"\xff{")
    write("definitions/compose.yml", "services: {db: {image: !reset postgres}}")
    write("definitions/empty.yaml", "")
    (file.parent / "folder.yaml").mkdir()
    (file.parent / "loop").symlink_to(".")
    report = lint(["definitions", file, file.resolve()])
    assert (report.problems, len(report.documents)) == ([], 1)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("- workflow: x\n  steps: [stop: true]\n", "is a list"),
        ("- workflow: x\n- steps: [stop: true]\n", "is a list"),
        ("- - Machine: x\n", "is a list"),
        ("pipelines:\n  - workflow: x\n    steps: [stop: true]\n", "top level"),
        ("x:\n  machine: x\n  states: {a: {}}\n", "top level"),
        ("pay: {steps: [set: {a: 1}]}\n", "top level"),
        ("pay: {states: {a: {}}}\n", "top level"),
        ("kind: workflow\nspec: {steps: [call: a:b]}\n", "top level"),
        ("- call: a:b\n", "is a list"),
        ("workflow:x\nsteps:[]\n", "`workflow: NAME`"),
    ],
)
def test_a_definition_in_the_wrong_shape_is_not_passed_over(write, content, advice):
    write("definitions/a.yaml", CHILD)
    write("definitions/b.yaml", content)
    (problem,) = lint(["definitions"]).errors
    assert (str(problem.file), problem.code) == ("definitions/b.yaml", "document-kind")
    assert advice in problem.message


@pytest.mark.parametrize(
    "content",
    [
        "- hosts: all\n  tasks: []\n",
        "jobs: {build: {steps: [with: {workflow: ci.yml}]}}\n",
        "containers: [{name: web, resources: {limits: {cpu: 1}}}]\n",
        "groups: [{name: alerts, rules: []}]\n",
    ],
)
def test_the_files_of_other_tools_are_passed_over(write, content):
    write("definitions/a.yaml", CHILD)
    write("definitions/b.yaml", content)
    assert lint(["definitions"]).problems == []


def test_a_broken_link_is_not_passed_over(write):
    write("definitions/a.yaml", CHILD).with_name("b.yaml").symlink_to("gone.yaml")
    assert codes(lint(["definitions"])) == ["unreadable-file"]


def test_a_path_that_is_not_there(write):
    write("definitions/notes.txt", "")
    missing, empty = lint(["definitions", "definitons"]).problems[::-1]
    assert "Did you mean 'definitions'" in missing.message
    assert "holds no definitions" in empty.message


def test_a_single_file_may_name_those_beside_it(write):
    write("definitions/shared/child.yaml", CHILD)
    write("definitions/broken.yaml", "workflow: [")
    report = lint([write("definitions/orders/parent.yaml", PARENT)])
    assert report.problems == []
    assert [[it.name for it in some] for some in (report.documents, report.nearby)] == [
        ["parent"],
        ["kind"],
    ]


def test_applying_counts_only_what_is_stored(write):
    (child,) = lint([write("child.yaml", CHILD)]).documents
    parent = write("parent.yaml", PARENT)
    assert "child.yaml too" in lint([parent], applied={}).errors[0].message
    assert lint([parent], applied={"kind": build(child.content)}).problems == []


@pytest.mark.parametrize("cut_off", ["finally: [set: {a: 1}]\n", "deadline: 1h\n"])
def test_keys_that_a_stray_separator_cuts_off_a_definition_are_an_error(write, cut_off):
    write("definitions/other_tool.yaml", cut_off)
    write("definitions/a.yaml", f"{CHILD}---\n{cut_off}")
    write("definitions/b.yaml", f"{cut_off}---\n{PARENT}")
    assert codes(lint(["definitions"])) == ["document-kind"] * 2
