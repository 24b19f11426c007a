import subprocess
import time
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from tests.support.cluster import Cluster, find_program, free_port, server_folder, server_user
from tests.support.project import Project, eventually

DEFINITION = """
workflow: w
steps:
  - {for_each: range(3), steps: [{call: app:step, concurrency_group: g, concurrency_limit: 2}]}
  - call: app:step
"""
HANDLERS = """
def step():
    mark("started")
    hold_until("release")
"""


@pytest.fixture
def pooled(postgres_db, missing):
    """The database behind PgBouncer in transaction mode, with fewer connections than clients."""
    program = find_program("pgbouncer") or missing("PgBouncer")
    url, port, folder = make_url(postgres_db), free_port(), server_folder()
    password = f"password={url.password}" if url.password else ""
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={url.host} port={url.port or 5432} user={url.username} {password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    command = [program, "-q", str(folder / "pgbouncer.ini")]
    address = url.set(host="127.0.0.1", port=port).render_as_string(False)
    with subprocess.Popen(command, user=server_user()) as process:
        eventually(lambda: answers(address))
        yield address
        process.kill()


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


def test_it_works_behind_pgbouncer(pooled, tmp_path):
    with closing(Project(tmp_path, pooled)) as project:
        project.apply(DEFINITION, HANDLERS)
        project.mark("release")
        with project.working(), project.working():
            runs = [project.q.dispatch("w", key=n) for n in range(30)]
            assert {project.q.wait(run, 60).status for run in runs} == {"completed"}
        with psycopg.connect(pooled) as application:
            assert application.execute("SHOW enable_seqscan").fetchone() == ("on",)


def test_a_crash_of_the_database_pauses_a_worker_and_loses_no_result(tmp_path, missing):
    if not find_program("initdb"):
        missing("PostgreSQL")
    with Cluster() as cluster, closing(Project(tmp_path, cluster.create_database())) as project:
        project.apply(DEFINITION, HANDLERS)
        run = project.q.dispatch("w")
        workers = project.spawn("work", "--lease", "2s", "--processes", 2)
        eventually(lambda: len(project.marks("started")) == 2)
        cluster.crash()
        project.mark("release")
        time.sleep(2.5)  # every lease runs out meanwhile
        cluster.start()
        assert project.q.wait(run, 60).status == "completed"
        assert len(project.marks("started")) == 4
        assert "The database is back" in project.log_of(workers)
        assert "died" not in project.log_of(workers)


def test_time_is_the_databases(postgres_db, tmp_path, monkeypatch):
    with closing(Project(tmp_path, postgres_db)) as project:
        project.apply("{workflow: w, steps: [{delay: 1h}]}")
        run, later = project.q.dispatch("w"), time.time() + 7200
        monkeypatch.setattr(time, "time", lambda: later)
        with closing(Project(tmp_path, postgres_db)) as skewed:
            skewed.drain()
        assert project.q.status(run).status == "waiting"
