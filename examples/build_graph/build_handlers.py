"""What surrounds the shell steps: a folder to build in, and a place for the result."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import TypedDict

from queuety import Context


class Workspace(TypedDict):
    workspace: Path


class Kept(TypedDict):
    sha256: str


def prepare_workspace(source: Path) -> Workspace:
    workspace = Path(tempfile.mkdtemp(prefix="queuety-build-"))
    shutil.copytree(Path(__file__).parent / source, workspace / "app")
    return {"workspace": workspace}


def keep_archive(workspace: Path, ctx: Context) -> Kept:
    archive = (workspace / "app.pyz").read_bytes()
    ctx.put_artifact("app.pyz", archive)
    return {"sha256": hashlib.sha256(archive).hexdigest()}


def remove_workspace(workspace: Path) -> None:
    shutil.rmtree(workspace, ignore_errors=True)  # an earlier attempt may have removed it
