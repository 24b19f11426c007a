"""The manual is true: its examples run, its links lead somewhere, and it leaves nothing out."""

import asyncio
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import httpx
import pytest
from fastapi import FastAPI

from queuety import Context, Queuety
from queuety.cli import main
from queuety.client import results
from queuety.lint import lint

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/*.md", "benchmarks/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
}
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
FILE_NAME = re.compile(r"# ([\w/.]+\.(?:py|yaml))\n")  # a block that starts so is a file to save
DOCUMENT = re.compile(r"(?m)^(workflow|machine|resources|test): ")


def blocks(page, language):
    return [code for kind, code in FENCE.findall(PAGES[page]) if kind == language]


def save(folder, code):
    if name := FILE_NAME.match(code):
        (path := folder / name[1]).parent.mkdir(exist_ok=True)
        path.write_text(code, encoding="utf-8")
    return bool(name)


def execute(folder, *command):
    """Returns the standard output, with this environment's `queuety` first on the PATH."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("QUEUETY_")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def follow(page, folder):
    """Do as the page says, and return the last output. A `text` block quotes lines of an output."""
    output = ""
    for language, code in FENCE.findall(PAGES[page]):
        if language == "text":
            assert set(code.splitlines()) <= set(output.splitlines()), output
        elif language != "sh":
            assert save(folder, code), f"Nothing says where this goes:\n{code}"
        elif not code.startswith(("make ", "pip ")):  # those are for .ci/run
            output, _, where = execute(folder, "sh", "-ec", f"{code}pwd").rstrip().rpartition("\n")
            folder = Path(where)
    return output


def test_the_readme_completes_its_run(tmp_path):
    output = follow("README.md", tmp_path)
    assert re.search(r"status +completed", output)
    assert 'login: "new"' in output


def test_the_tutorial_works_from_start_to_end(tmp_path):
    assert "an unpaid order fails after three days" in follow("docs/tutorial.md", tmp_path)


def test_the_python_page_runs_as_one_program(tmp_path):
    execute(tmp_path, "queuety", "init")
    examples = blocks("docs/python.md", "yaml") + blocks("docs/python.md", "python")
    program = "\n".join(code for code in examples if not save(tmp_path, code))
    execute(tmp_path, sys.executable, "-c", program)
    with Queuety(tmp_path / "queuety.db") as q:
        assert [run.status for run in q.list_runs()] == ["completed"] * 4


def test_the_examples_of_testing_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = blocks("docs/testing.md", "python")
    exec(example, names := {})
    names["test_an_unanswered_review_expires"]()
    (scenario,) = blocks("docs/testing.md", "yaml")
    shutil.copytree("definitions", tmp_path / "definitions")
    (path := tmp_path / "definitions" / "example.test.yaml").write_text(scenario)
    outcome = names["run_scenarios"]([path])
    assert outcome.passed, outcome.as_text()


def test_the_debugger_mounts_as_shown(local_project):
    (example,) = blocks("docs/web.md", "python")
    app, token = FastAPI(), "secret" * 8
    exec(example, {"app": app, "q": local_project.q, "token": token})

    async def ask(**headers):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:  # no socket
            return await client.get("http://app.example.com/queuety/api/runs", headers=headers)

    assert asyncio.run(ask()).status_code == 401
    assert asyncio.run(ask(authorization=f"Bearer {token}")).json() == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(DOCUMENT.search, blocks(page, "yaml")))]
)
def test_documents_lint(page, tmp_path):
    folder = shutil.copytree(ROOT / "definitions", tmp_path / "definitions")  # scenarios name these
    paths = []
    for number, code in enumerate(blocks(page, "yaml")):
        if kind := DOCUMENT.search(code):
            paths.append(folder / f"{number}{'.test' if kind[1] == 'test' else ''}.yaml")
            paths[-1].write_text(code, encoding="utf-8")
    assert lint(paths, import_handlers=False).problems == []


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = (ROOT / page).parent / file if file else ROOT / page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", PAGES[page]))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def unmentioned(words, page):
    """The words that are in no code, inline or fenced, of a page."""
    code = " ".join(re.findall(r"`[^`]+`", FENCE.sub(r"`\2`", PAGES[page])))
    return [word for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", code)]


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield prefix + name, (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


def public(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def test_the_readme_lists_every_page():
    pages = [page for page in PAGES if page.startswith("docs/")]
    assert [page for page in pages if f"]({page}) |" not in PAGES["README.md"]] == []


def test_every_command_and_option_is_documented():
    found = dict(commands(main))
    assert "queue pause" in found
    parameters = (parameter for command in found.values() for parameter in command.params)
    options = {name for each in parameters for name in each.opts if name.startswith("--")}
    assert unmentioned([*found, *options], "docs/command-line.md") == []


def test_every_method_is_documented_with_its_parameters():
    for kind in (Queuety, Context):
        assert unmentioned(public(kind), "docs/python.md") == []
        for name in public(kind):
            if inspect.isfunction(method := getattr(kind, name)):
                _, *parameters = inspect.signature(method).parameters
                signature = f"`{name}({', '.join(parameters)})`"
                assert signature in PAGES["docs/python.md"].replace("(*", "(")


def test_every_field_of_a_status_is_documented():
    assert unmentioned(results.RunStatus.__struct_fields__, "docs/python.md") == []


def test_the_workers_log_events_are_those_listed():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("queuety/worker/**/*.py"))
    listed = re.findall(r"(?m)^\| `(\w+)` \| (?:info|warning|error) \|", PAGES["docs/operating.md"])
    assert set(listed) == set(re.findall(r'\blog_event\(\s*"(\w+)"', source))
