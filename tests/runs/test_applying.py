import pytest

from queuety import InvalidDefinition, NotFound


def version(label, value, more=""):
    return f"{{workflow: w, version: {label}, steps: [{{wait_for: go}}, {{set: {{v: {value}}}}}{more}]}}"


def changes(applied):
    return {each.name: each.change for each in applied}


def test_a_version_is_a_promise_and_an_older_one_can_come_back(project):
    assert changes(project.apply(version("1.1", 1))) == {"w": "created"}
    assert changes(project.apply("# a comment\n" + version("1.1", 1))) == {"w": "unchanged"}
    assert changes(project.apply(version("1.10", 2))) == {"w": "updated"}
    with pytest.raises(InvalidDefinition, match=r"version 1\.1 of w is already applied"):
        project.apply(version("1.1", 3) + "\n---\n{workflow: other, steps: [{set: {a: 1}}]}")
    assert changes(project.apply(version("1.1", 1))) == {"w": "updated"}
    assert [(each.name, each.version) for each in project.q.definitions()] == [("w", "1.1")]
    assert project.q.status(project.q.dispatch("w", version="1.10")).definition_version == "1.10"


def test_a_run_keeps_the_definition_that_it_started_with(project):
    project.apply(version(1, 1))
    run = project.q.dispatch("w")
    project.apply(version(2, 2))
    project.q.send(run, "go")
    assert project.q.status(run).output == {"v": 1}


def test_a_dry_run_shows_the_diff_and_the_live_runs_that_lose_a_handler(project):
    import sys

    from queuety.handlers.loading import load

    project.apply(version(1, 1, ", {call: app:old}"), "def old(): pass")
    project.q.dispatch_many("w", [{}, {}])
    del sys.modules[project.module].old
    load.cache_clear()
    (change,) = project.apply(version(2, 1), dry_run=True)
    assert "+{workflow: w, version: 2" in change.diff
    assert change.live_runs_on_older_versions == 2
    assert "no longer imports" in change.warnings[0]
    assert project.q.definitions()[0].version == "1"


def test_prune_retires_a_definition_without_harm_to_a_live_run(project):
    project.apply("""
        {workflow: parent, steps: [{wait_for: go}, {workflow: child}]}
        ---
        {workflow: child, schedule: {every: 1h}, steps: [{set: {a: 1}}]}
    """)
    run = project.q.dispatch("parent")
    applied = project.apply("{workflow: new, steps: [{set: {a: 1}}]}", prune=True)
    assert changes(applied) == {"new": "created", "parent": "retired", "child": "retired"}
    assert project.q.schedules() == []
    with pytest.raises(NotFound):
        project.q.dispatch("child")
    project.q.send(run, "go")
    project.drain()
    assert project.q.status(run).output == {"a": 1}


def test_run_needs_no_apply_and_works_on_its_own_run_only(project):
    project.apply("{workflow: other, steps: [{call: app:f}]}", "def f(): return {'f': 1}")
    other = project.q.dispatch("other")
    project.write("{workflow: leaf, steps: [{delay: 50ms}, {call: app:f}]}", file="leaf.yaml")
    path = project.write(
        "{workflow: w, steps: [{workflow: leaf}, {wait_for: go, timeout: 1h}]}", file="w.yaml"
    )
    run = project.q.run(path)
    assert (run.status, run.state) == ("waiting", {"f": 1})
    assert project.q.status(other).status == "running"
    assert [each.name for each in project.q.definitions()] == ["other"]


def test_run_keeps_to_the_resources_in_its_file(local_project):
    path = local_project.write(
        """
        {resources: r, groups: {g: {concurrency_limit: 1}}}
        ---
        {workflow: w, steps: [{for_each: range(4), steps: [{call: app:f, concurrency_group: g}]}]}
        """,
        "def f():\n mark('log', 'in')\n time.sleep(0.02)\n mark('log', 'out')",
    )
    assert local_project.q.run(path).status == "completed"
    assert local_project.marks("log") == ["in", "out"] * 4
