"""From `init` to `apply`."""

import json
from pathlib import Path
from xml.etree import ElementTree

BROKEN = "workflow: w\nsteps:\n  - cal: app:mark\n"
WARNED = "machine: m\nstates:\n  a: {terminal: completed}\n  unreached: {terminal: failed}\n"


def test_a_new_project_lints_tests_and_runs(bare):
    project = bare.project
    assert "definitions/hello.yaml" in bare.json("init")
    assert project.cli("lint", "--strict").returncode == 0
    assert project.cli("test", "--junit", "reports/junit.xml").returncode == 0
    assert ElementTree.parse("reports/junit.xml").findall(".//testcase")
    assert "world" in json.loads(project.cli("run", "hello").stdout)["message"]
    assert bare.json("init") == []


def test_a_failing_scenario_exits_1(bare):
    bare.project.write("workflow: w\nsteps: [{set: {a: 1}}]")
    scenario = "test: a is two\ndefinition: w\nsteps: [{expect: {state: {a: 2}}}]"
    bare.project.write(scenario, file="w.test.yaml")
    assert "a is two" in bare("test", status=1).stdout
    assert "a is two" in str(bare.json("test", status=1))


def test_lint_in_each_format(bare):
    bare.project.write(BROKEN)
    assert "main.yaml:3:5: error" in bare("lint", status=1).stdout
    assert bare("lint", "--format", "github", status=1).stdout.startswith("::error file=")
    (problem,) = bare.json("lint", status=1)
    assert (problem["line"], problem["severity"]) == (3, "error")
    bare("lint", "--json", "--format", "github", status=2)


def test_warnings_fail_only_a_strict_lint(bare):
    bare.project.write(WARNED)
    assert "0 errors, 1 warning" in bare("lint").stderr
    bare("lint", "--strict", status=1)


def test_no_import_leaves_handlers_alone(bare):
    bare.project.write("workflow: w\nsteps: [{call: 'nowhere:nothing'}]")
    bare("lint", status=1)
    assert bare.json("lint", "--no-import") == []


def test_a_failing_apply_shows_the_problems_and_stores_nothing(bare):
    bare.project.write(BROKEN)
    result = bare("apply", status=1)
    assert "main.yaml:3:5: error" in result.stderr
    assert "Nothing was changed" in result.stderr
    assert not Path("queuety.db").exists()


def test_apply_lists_changes_and_a_dry_run_shows_their_effects(bare):
    def changes(*options):
        return [each["change"] for each in bare.json("apply", *options)]

    bare.project.write("workflow: w\nsteps: [{wait_for: first}]\n")
    assert changes() == ["created"]
    assert "unchanged  w" in bare("apply").stdout
    bare("dispatch", "w")
    bare.project.write("workflow: w\nsteps: [{wait_for: second}]\n")
    preview = bare("apply", "--dry-run").stdout
    assert "-steps: [{wait_for: first}]\n+steps: [{wait_for: second}]" in preview
    assert "1 live run would stay on older versions" in preview
    assert changes() == ["updated"]
    bare.project.write(WARNED)
    assert changes("--prune") == ["created", "retired"]


def test_definitions_graph_and_schema(cli):
    assert "Greets someone." in cli("definitions").stdout
    assert "push" in cli("graph", "door").stdout
    assert cli.json("graph", "door", "--format", "dot")["diagram"].startswith("digraph")
    assert "states" in json.loads(cli("schema", "machine").stdout)["properties"]
    assert "Did you mean 'workflow'?" in cli("schema", "workflw", status=1).stderr
