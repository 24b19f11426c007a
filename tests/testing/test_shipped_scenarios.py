import tempfile
from pathlib import Path

import pytest

from queuety.testing import run_scenarios

ROOT = Path(__file__).parents[2]
PROJECTS = [ROOT, *sorted(folder.parent for folder in ROOT.glob("examples/*/definitions"))]


@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: str(folder.relative_to(ROOT)))
def test_the_scenarios_pass(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    outcome = run_scenarios([folder / "definitions"], app_dir=folder)
    assert outcome.passed, outcome.as_text()
