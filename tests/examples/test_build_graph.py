from pathlib import Path


def test_it_builds_a_program_that_runs(project):
    q = project("examples/build_graph")
    run = q.dispatch("build")
    q.work(drain=True)
    status = q.status(run)
    assert status.output["smoke_test"] == "3 go"
    assert not Path(status.state["workspace"]).exists()


def test_a_failing_test_holds_the_package_back_until_a_retry(project, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    (source / "__main__.py").write_text("print('ran')")
    (source / "wordcount.py").write_text('""">>> 1 + 1\n3\n"""')
    q = project("examples/build_graph")
    run = q.dispatch("build", {"source": str(source)})
    q.work(drain=True)
    status = q.status(run)
    workspace = Path(status.state["workspace"])
    assert status.error["type"] == "CommandFailed"
    assert not (workspace / "app.pyz").exists()

    (workspace / "app" / "wordcount.py").write_text("")
    q.retry(run)
    q.work(drain=True)
    assert q.status(run).output["smoke_test"] == "ran"
