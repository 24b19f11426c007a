"""Makes the peers' environment, and calls a runner in it."""

import json
import subprocess
import venv
from pathlib import Path

from benchmarks.peers.peerlib import Json

ROOT = Path(__file__).parents[2]
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def install() -> Path:
    """Returns its Python. An environment that has today's requirements is kept."""
    folder = ROOT / ".venv-peers"
    python, installed = folder / "bin" / "python", folder / _REQUIREMENTS.name
    if not (installed.exists() and installed.read_text() == _REQUIREMENTS.read_text()):
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", _REQUIREMENTS], check=True)
        installed.write_text(_REQUIREMENTS.read_text())
    return python


def run(python: Path, peer: str, db: str, workload: str, n: int, options: str) -> Json:
    command = [str(python.absolute()), "-m", f"benchmarks.peers.{peer.lower()}_peer"]
    command += ["--db", db, "--workload", workload, "--n", str(n), *options.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{peer} failed on {workload}:\n{done.stderr}")
    report: Json = json.loads(done.stdout.splitlines()[-1])
    return report
