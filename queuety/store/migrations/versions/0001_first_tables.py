"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _index(name: str, table: str, columns: list[str], where: str | None = None) -> None:
    condition = None if where is None else sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    op.create_table(
        "queuety_definitions",
        sa.Column("revision", Key, primary_key=True),
        sa.Column("name", Key, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("configs", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("description", sa.Text),
        sa.Column("stored_at", sa.Double, nullable=False),
        sa.Column("applied_at", sa.Double),
    )
    _index("queuety_definitions_name", "queuety_definitions", ["name"])
    op.create_table(
        "queuety_names",
        sa.Column("name", Key, primary_key=True),
        sa.Column("revision", Key, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queuety_runs",
        sa.Column("id", Key, primary_key=True),
        sa.Column("name", Key, nullable=False),
        sa.Column("revision", Key, nullable=False),
        sa.Column("status", Key, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("position", sa.Text, nullable=False),
        sa.Column("parent_id", Key),
        sa.Column("key_digest", Key),
        sa.Column("finished_at", sa.Double),
        sqlite_with_rowid=False,
    )
    _index("queuety_runs_parent", "queuety_runs", ["parent_id"], "parent_id IS NOT NULL")
    _index("queuety_runs_status", "queuety_runs", ["status", "name", "id"])
    op.create_table(
        "queuety_keys",
        sa.Column("digest", Key, primary_key=True),
        sa.Column("run_id", Key, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queuety_parts",
        sa.Column("id", Key, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "queuety_timeline",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("last", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("entries", sa.Text, nullable=False),
    )
    op.create_table(
        "queuety_tasks",
        sa.Column("id", Key, primary_key=True),
        sa.Column("strand", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("line", Key, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("lane", Key),
        sa.Column("lane_limit", sa.BigInteger),
        sa.Column("worker", Key),
        sa.Column("halt", sa.Integer),
        sa.Column("progress", sa.Text),
        sqlite_with_rowid=False,
    )
    _index(
        "queuety_tasks_lanes",
        "queuety_tasks",
        ["lane", "status", "line", "priority", "due"],
        "lane IS NOT NULL",
    )
    _index(
        "queuety_tasks_ready",
        "queuety_tasks",
        ["line", "priority", "due", "id"],
        "status = 'ready'",
    )
    _index("queuety_tasks_retries", "queuety_tasks", ["due"], "status = 'retry'")
    _index("queuety_tasks_running", "queuety_tasks", ["worker"], "status = 'running'")
    _index("queuety_tasks_timers", "queuety_tasks", ["due"], "status = 'timer'")
    op.create_table(
        "queuety_mail",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("run_id", Key, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    _index("queuety_mail_run", "queuety_mail", ["run_id"])
    op.create_table(
        "queuety_notes",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("run_id", Key, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("ticket", sa.BigInteger, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    _index("queuety_notes_chunks", "queuety_notes", ["run_id", "ticket", "id"], "kind = 'chunk'")
    _index("queuety_notes_run", "queuety_notes", ["run_id", "id"])
    op.create_table(
        "queuety_artifacts",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("key", Key, primary_key=True),
        sa.Column("form", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("stored_at", sa.Double, nullable=False),
    )
    op.create_table(
        "queuety_workers",
        sa.Column("id", Key, primary_key=True),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queuety_starts",
        sa.Column("scope", Key, primary_key=True),
        sa.Column("until", sa.Double, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queuety_settings",
        sa.Column("key", Key, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queuety_schedules",
        sa.Column("id", Key, primary_key=True),
        sa.Column("name", Key, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("slot", sa.Double, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("last_run", Key),
        sqlite_with_rowid=False,
    )
    _index("queuety_schedules_due", "queuety_schedules", ["paused", "due"])
    op.create_table(
        "queuety_tallies",
        sa.Column("minute", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("handler", Key, primary_key=True),
        sa.Column("outcome", Key, primary_key=True),
        sa.Column("bucket", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    if op.get_context().dialect.name == "postgresql":
        # These tables turn over all the time, however large they are.
        for table in ("queuety_tasks", "queuety_mail"):
            options = "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000"
            op.execute(f"ALTER TABLE {table} SET ({options})")
        op.execute("ALTER TABLE queuety_runs SET (fillfactor = 50)")  # room to update in place
