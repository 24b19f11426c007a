import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from queuety.errors import InvalidInput
from queuety.scaffold import write_project


def test_it_reports_each_file_that_it_writes(tmp_path):
    project = tmp_path / "new" / "project"
    written = write_project(project)
    assert set(written) == {file for file in project.rglob("*") if file.is_file()}
    assert "queuety.db" in (project / ".gitignore").read_text()


@pytest.mark.parametrize("name", ["hello.yaml", "hello.test.yaml"])
def test_an_editor_finds_a_schema_that_fits(tmp_path, name):
    write_project(tmp_path)
    text = (tmp_path / "definitions" / name).read_text()
    hint = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
    schema = json.loads((tmp_path / "definitions" / hint).read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for document in yaml.safe_load_all(text):
        assert validator.is_valid(document)
        assert not validator.is_valid({**document, "stepz": []})


def test_it_never_overwrites(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    (tmp_path / "hello_handlers.py").symlink_to(tmp_path / "elsewhere")
    written = {file.name for file in write_project(tmp_path)}
    assert "hello.yaml" in written
    assert not written & {".gitignore", "hello_handlers.py"}
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()
    assert write_project(tmp_path) == []


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InvalidInput, match=r"Can't write .*taken"):
        write_project(tmp_path / "taken")


@pytest.mark.parametrize("command", ["lint --strict", "test", "run hello"])
def test_the_project_works(tmp_path, command):
    write_project(tmp_path)
    program = Path(sys.executable).with_name("queuety")
    done = subprocess.run([program, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if command == "run hello":
        assert json.loads(done.stdout) == {"message": "Hello, world! Your name has 5 letters."}
