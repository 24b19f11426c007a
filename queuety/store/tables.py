"""The schema. JSON is stored as text, and times as seconds since the epoch."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

Key = Text().with_variant(Text(collation="C"), "postgresql")  # sorts by bytes, for range scans
Serial = BigInteger().with_variant(Integer(), "sqlite")


def _table(name: str, *items: Any, rowid: bool = False) -> Table:
    """Tables with large rows need a rowid: without, SQLite reads a whole row to compare its key."""
    return Table(f"queuety_{name}", metadata, *items, sqlite_with_rowid=rowid)


def _key(name: str, kind: Any = Key) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=kind is Serial)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: str) -> Index:
    """The condition is only noted: as an option, it would load both dialects at every start."""
    return Index(f"queuety_{name}", *columns, info={"where": where})


# Every definition ever stored. A revision is its hash together with its handlers' `config()`.
definitions = _table(
    "definitions",
    _key("revision"),
    _required("name", Key),
    _required("kind"),
    Column("version", Text),
    _required("hash"),
    _required("content"),
    _required("handler_configs"),
    _required("source"),
    Column("description", Text),
    _required("stored_at", Double),
    Column("applied_at", Double),  # null where it was only run or imported
    Index("queuety_definitions_name", "name"),
    rowid=True,
)

# The revision that each name stands for now.
names = _table("names", _key("name"), _required("current_revision", Key), _required("kind"))

runs = _table(
    "runs",
    _key("id"),
    _required("name", Key),
    _required("revision", Key),
    _required("status", Key),
    _required(
        "last_entry", BigInteger
    ),  # its latest entry, which also tells if a cached copy is good
    _required("position_json"),
    Column("parent_id", Key),
    Column("key_digest", Key),
    Column("finished_at", Double),
    Index("queuety_runs_status", "status", "name", "id"),
    _partial("runs_parent", "parent_id", where="parent_id IS NOT NULL"),
)

# Idempotency keys, as a digest of name and key, so that any text of any length fits the index.
idempotency_keys = _table("idempotency_keys", _key("digest"), _required("run_id", Key))

# What is too large or too many for a run's row. The id is `RUN:KEY`.
parts = _table("parts", _key("id"), _required("content"), rowid=True)

# One row holds the entries that one turn added to one run.
timeline = _table(
    "timeline",
    _key("run_id"),
    _key("last_entry", BigInteger),
    _required("entries"),
    Column("restore_points", LargeBinary),  # null in pages that format 0001 wrote
    rowid=True,
)

# The pieces of a run's large values; see records.large_values. A row never changes.
values = _table(
    "values", _key("run_id"), _key("id"), Column("base", Key), _required("content"), rowid=True
)

# Unfinished work only. The id is `RUN:TICKET`.
tasks = _table(
    "tasks",
    _key("id"),
    _required("strand"),
    _required("status"),  # ready, limited, running, retry or timer
    _required("partition", Key),  # the queue, marked where only some workers may take the task
    _required("priority", Integer),
    _required("due", Double),
    _required("cost", Double),
    Column("concurrency_group", Key),
    Column("group_limit", BigInteger),
    Column("worker", Key),
    Column("halt", Integer),  # see engine.run.Halt
    Column("progress", Text),
    _partial("tasks_ready", "partition", "priority", "due", "id", where="status = 'ready'"),
    _partial("tasks_running", "worker", where="status = 'running'"),
    _partial("tasks_timers", "due", where="status = 'timer'"),
    _partial("tasks_retries", "due", where="status = 'retry'"),
    _partial(
        "tasks_groups",
        "concurrency_group",
        "status",
        "partition",
        "priority",
        "due",
        where="concurrency_group IS NOT NULL",
    ),
)

# Inputs on their way from one run, or from an application's transaction, to another run.
outbox = _table(
    "outbox",
    _key("id", Serial),
    _required("run_id", Key),
    _required("body"),
    Index("queuety_outbox_run", "run_id"),
    rowid=True,
)

# Log lines and chunks.
notes = _table(
    "notes",
    _key("id", Serial),
    _required("run_id", Key),
    _required("kind"),
    _required("ticket", BigInteger),
    _required("content"),
    Index("queuety_notes_run", "run_id", "id"),
    _partial("notes_chunks", "run_id", "ticket", "id", where="kind = 'chunk'"),
    rowid=True,
)

artifacts = _table(
    "artifacts",
    _key("run_id"),
    _key("key"),
    _required("format"),  # bytes, text or json
    _required("content", LargeBinary),
    _required("size", BigInteger),
    _required("step"),
    _required("stored_at", Double),
    rowid=True,
)

leases = _table(
    "leases",
    _key("id"),
    _required("details"),
    _required("expires_at", Double),
)

# Attempts started, for as long as a rate limit counts them.
starts = _table("starts", _key("scope"), _key("expires_at", Double), _required("count", Integer))

# Paused queues, and a version that changes with them and with the applied resources.
settings = _table("queue_settings", _key("key"), _required("value"))

schedules = _table(
    "schedules",
    _key("id"),
    _required("name", Key),
    _required("number", Integer),  # its place in the definition's list
    _required("next_slot", Double),  # the next time that it stands for
    _required("due", Double),  # when to look at it again
    _required("paused", Boolean),
    Column("last_run", Key),
    Index("queuety_schedules_due", "paused", "due"),
)

# Attempts by handler, minute, outcome and length. Minute 0 holds the totals.
metrics = _table(
    "metrics",
    _key("minute", BigInteger),
    _key("handler"),
    _key("outcome"),
    _key("bucket", Integer),
    _required("count", BigInteger),
    _required("seconds", Double),
)
