"""What every verb needs: the database, and where handlers are."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from sqlalchemy import URL, Engine

from queuety.errors import NoDatabase
from queuety.store.database import Database, Work

if TYPE_CHECKING:
    from queuety.worker.slots import Loader

T = TypeVar("T")

DEFAULT_DATABASE = "queuety.db"


class Base:
    _loader: "Loader | None" = None  # stands in for importing handlers, as mocks do

    def __init__(
        self,
        db: str | os.PathLike[str] | URL | Engine | None = None,
        *,
        app_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        """Nothing is opened or created until it is needed."""
        self.database = Database(db or os.environ.get("QUEUETY_DB") or DEFAULT_DATABASE)
        self.app_dir = str(Path(app_dir or os.environ.get("QUEUETY_APP_DIR") or ".").resolve())

    def close(self) -> None:
        """Close idle connections. Later calls open new ones."""
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Queuety {self.database}>"

    def _find_handlers(self) -> None:
        from queuety.handlers.loading import use_app_dir

        if self.app_dir not in sys.path:
            use_app_dir(self.app_dir)

    def _read_or(self, nothing: T, work: Work[T]) -> T:
        """A database that isn't there yet reads as an empty one."""
        try:
            return self.database.read(work)
        except NoDatabase:
            return nothing
