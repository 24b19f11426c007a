"""A throw-away PostgreSQL cluster, made with the installed programs."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from sqlalchemy import make_url


def find_program(name):
    versions = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name)
    )
    folders = [*map(str, reversed(versions)), os.environ.get("PATH", ""), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_user():
    """PostgreSQL and PgBouncer refuse to run as root."""
    return "nobody" if os.geteuid() == 0 else None


def server_folder():
    folder = Path(tempfile.mkdtemp(prefix="queuety-pg-"))
    if user := server_user():
        shutil.chown(folder, user)
    return folder


class Server:
    """Any PostgreSQL on which we may create databases."""

    def __init__(self, url):
        self.url = make_url(url).set(drivername="postgresql")

    def execute(self, sql):
        with psycopg.connect(self.url.render_as_string(False), autocommit=True) as connection:
            connection.execute(sql)

    def create_database(self):
        name = f"queuety_{uuid.uuid4().hex[:12]}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url.set(database=name).render_as_string(False)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")


class Cluster(Server):
    """Its settings are PostgreSQL's defaults, but for those given."""

    def __init__(self, **settings):
        self.folder, self.port, self.settings = server_folder(), free_port(), settings
        super().__init__(f"postgresql://postgres@127.0.0.1:{self.port}/postgres")

    def __enter__(self):
        self._run(
            "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "''",
        }
        options = " ".join(f"-c {key}={value}" for key, value in (settings | self.settings).items())
        self._run("pg_ctl", "start", "-w", "-l", str(self.folder / "log"), "-o", options)

    def crash(self):
        """Stop at once, with no checkpoint: the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def _run(self, program, *arguments):
        command = [find_program(program), *arguments, "-D", str(self.folder / "data")]
        subprocess.run(
            command, check=True, capture_output=True, user=server_user(), cwd=self.folder
        )
