"""Restorable runs, and plain names.

A process of format 0001 checks the format only once, and may still be connected. So every table
gets a new name, or a new name for a column that each of that process's inserts lists.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

TABLES = {
    "keys": "idempotency_keys",
    "mail": "outbox",
    "settings": "queue_settings",
    "tallies": "metrics",
    "workers": "leases",
}
COLUMNS = {
    "artifacts": {"form": "format"},
    "definitions": {"configs": "handler_configs"},
    "names": {"revision": "current_revision"},
    "notes": {"body": "content"},
    "parts": {"value": "content"},
    "runs": {"seq": "last_entry", "position": "position_json"},
    "schedules": {"slot": "next_slot"},
    "starts": {"until": "expires_at"},
    "tasks": {
        "line": "partition",
        "lane": "concurrency_group",
        "lane_limit": "group_limit",
        "halt": "revoked",
    },
    "timeline": {"last": "last_entry"},
}


def upgrade() -> None:
    _rename()
    op.add_column("queuety_timeline", sa.Column("restore_points", sa.LargeBinary))
    op.add_column("queuety_notes", sa.Column("after_entry", sa.BigInteger))
    op.create_table(
        "queuety_values",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("id", Key, primary_key=True),
        sa.Column("base", Key),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("layout", sa.Text),
        sa.Column("page_start", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "queuety_fork_sources",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("generation", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("source_id", Key, nullable=False),
        sa.Column("last_entry", sa.BigInteger, nullable=False),
        sa.Column("forked_at", sa.BigInteger, nullable=False),
    )
    revoked = sa.text("revoked IS NOT NULL")
    op.create_index(
        "queuety_tasks_revoked",
        "queuety_tasks",
        ["worker"],
        sqlite_where=revoked,
        postgresql_where=revoked,
    )
    op.create_index("queuety_fork_sources_source", "queuety_fork_sources", ["source_id", "run_id"])


def _rename() -> None:
    is_postgresql = op.get_context().dialect.name == "postgresql"
    for old, new in TABLES.items():
        op.rename_table(f"queuety_{old}", f"queuety_{new}")
        if is_postgresql:
            op.execute(f"ALTER INDEX queuety_{old}_pkey RENAME TO queuety_{new}_pkey")
    if is_postgresql:
        op.execute("ALTER SEQUENCE queuety_mail_id_seq RENAME TO queuety_outbox_id_seq")
    for table, columns in COLUMNS.items():
        for old, new in columns.items():
            op.alter_column(f"queuety_{table}", old, new_column_name=new)

    op.drop_index("queuety_mail_run")  # SQLite can't rename an index
    op.create_index("queuety_outbox_run", "queuety_outbox", ["run_id"])
    op.drop_index("queuety_tasks_lanes")
    in_a_group = sa.text("concurrency_group IS NOT NULL")
    op.create_index(
        "queuety_tasks_groups",
        "queuety_tasks",
        ["concurrency_group", "status", "partition", "priority", "due"],
        sqlite_where=in_a_group,
        postgresql_where=in_a_group,
    )

    op.execute(
        "UPDATE queuety_tasks SET id = 'group:' || substr(id, 6)"
        " WHERE id >= 'lane:' AND id < 'lane;'"
    )
    op.execute("UPDATE queuety_queue_settings SET key = 'rules_version' WHERE key = 'stamp'")
