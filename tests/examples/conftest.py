import sys
import tempfile
from pathlib import Path

import pytest

import queuety

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Opens a project of the repository on a new database, with its definitions applied."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def open_project(folder):
        q = queuety.Queuety(str(tmp_path / "queuety.db"), app_dir=ROOT / folder)
        q.apply(ROOT / folder / "definitions")
        return q

    return open_project
