"""The types of the client's arguments, and how the loose ones are read."""

import os
import sys
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeAlias

from queuety.times import parse_duration
from queuety.worker.settings import Settings

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
Duration: TypeAlias = float | str | timedelta
Delay: TypeAlias = Duration | datetime | None

DEFAULT_FOLDER = "definitions"


def path_list(paths: Sequence[Paths]) -> list[Path]:
    """One flat list. No path at all stands for the default folder."""
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in paths)
    return [Path(path) for some in lists for path in some] or [Path(DEFAULT_FOLDER)]


def worker_settings(
    queue: str | Sequence[str], concurrency: int, lease: Duration, grace: Duration, drain: bool
) -> Settings:
    names = (name.strip() for name in queue.split(",")) if isinstance(queue, str) else queue
    return Settings(
        tuple(filter(None, names)), concurrency, parse_duration(lease), parse_duration(grace), drain
    )


def make_importable(app_dir: str) -> None:
    """Put the handlers' folder on `sys.path`, unless the application has given it a place there."""
    from queuety.handlers.loading import use_app_dir

    if app_dir not in sys.path:
        use_app_dir(app_dir)
