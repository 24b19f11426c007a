"""New, empty databases that sync every commit, and the options that all commands share."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from tempfile import TemporaryDirectory

from tests.support.cluster import Cluster

KINDS = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


class Databases(ExitStack):
    @cached_property
    def cluster(self) -> Cluster:
        """Started on first use, with PostgreSQL's default settings."""
        return self.enter_context(Cluster())

    @contextmanager
    def fresh(self, kind: str) -> Iterator[str]:
        if kind == "sqlite":
            with TemporaryDirectory(prefix="queuety-bench-") as folder:
                yield f"sqlite:///{folder}/bench.db"
        else:
            url = self.cluster.create_database()
            yield url
            self.cluster.drop_database(url)


def parser_for(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m {program}", description=description)
    parser.add_argument("--databases", nargs="+", choices=KINDS, default=list(KINDS))
    return parser
