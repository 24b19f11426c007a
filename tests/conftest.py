import os

import pytest

from tests.support.cluster import Cluster, Server, find_program
from tests.support.project import Project


@pytest.fixture(scope="session")
def missing():
    """Call it where a program that a test needs is not installed. In CI that is a failure."""

    def report(what):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")

    return report


@pytest.fixture(scope="session")
def postgres(missing):
    if url := os.environ.get("QUEUETY_TEST_DB"):
        yield Server(url)
        return
    if not find_program("initdb"):
        missing("PostgreSQL (or set QUEUETY_TEST_DB)")
    with Cluster(fsync="off", max_connections=200) as cluster:
        yield cluster


@pytest.fixture
def postgres_db(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """A new, empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "queuety.db")
    return request.getfixturevalue("postgres_db")


@pytest.fixture
def project(tmp_path, db):
    project = Project(tmp_path, db)
    yield project
    project.close()


@pytest.fixture
def local_project(tmp_path):
    """On SQLite only, for what doesn't depend on the database."""
    project = Project(tmp_path, str(tmp_path / "queuety.db"))
    yield project
    project.close()
