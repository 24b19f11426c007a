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
    """A partial index. Only a test reads its condition, as the migrations make the real index.

    Giving it as `sqlite_where` and `postgresql_where` would import both dialects at every start.
    """
    return Index(f"queuety_{name}", *columns, info={"where": where})


# Every definition ever stored. A revision is a hash of its content and its handlers' `config()`.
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
    Column("applied_at", Double),  # null if only `run` or `import` stored it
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
    _required("last_entry", BigInteger),  # of its timeline; it also tells if a cached copy is good
    _required("position_json"),  # where the run stands: all that the engine needs to go on
    Column("parent_id", Key),
    Column("key_digest", Key),  # of its idempotency key
    Column("finished_at", Double),
    Index("queuety_runs_status", "status", "name", "id"),
    _partial("runs_parent", "parent_id", where="parent_id IS NOT NULL"),
)

# Idempotency keys, as a digest of name and key, so that any text of any length fits the index.
idempotency_keys = _table("idempotency_keys", _key("digest"), _required("run_id", Key))

# What of a run's position is too large for its own row. The id is `RUN:KEY`.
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

# The pieces of a run's large values; see records.pieces. A row never changes.
values = _table(
    "values",
    _key("run_id"),
    _key("id"),
    Column("base", Key),
    _required("content"),
    Column("layout", Text),
    _required("page_start", BigInteger),  # the entry before the first page that needs it, or 0
    rowid=True,
)

# One row for each run that a fork comes from: its source, that one's source, and so on. The fork
# reads that run's pages, values and notes within these bounds, and they outlive a purge of it.
fork_sources = _table(
    "fork_sources",
    _key("run_id"),
    _key("generation", Integer),  # 0 for the oldest source
    _required("source_id", Key),
    _required("last_entry", BigInteger),  # of the last page that is shared
    _required("forked_at", BigInteger),  # the notes that came before this entry are shared
    Index("queuety_fork_sources_source", "source_id", "run_id"),
    rowid=True,
)

# Unfinished work only: handlers to call, and timers. The id is `RUN:TICKET`. Two kinds of row have
# other ids and no strand: a concurrency group's timer, and the placeholder of a timed-out handler.
#
#   status    the task
#   ready     may be claimed
#   limited   waits for room in its concurrency group
#   running   is claimed by `worker`
#   retry     waits out the backoff after a failed attempt
#   timer     wakes its run when it is due
tasks = _table(
    "tasks",
    _key("id"),
    _required("strand"),  # the strand of the run that waits for it
    _required("status"),
    _required("partition", Key),  # `QUEUE`, or `QUEUE|RESTRICTION` if not any worker will do
    _required("priority", Integer),  # lowest number first
    _required("due", Double),  # when it became ready, or when its timer fires
    _required("cost", Double),  # the step's `cost_units`
    Column("concurrency_group", Key),
    Column("group_limit", BigInteger),  # the step's own `concurrency_limit`
    Column("worker", Key),
    Column("revoked", Integer),  # a `Revocation`, once its run no longer wants a claimed task
    Column("progress", Text),  # what the handler last gave to `ctx.progress`
    _partial("tasks_ready", "partition", "priority", "due", "id", where="status = 'ready'"),
    _partial("tasks_running", "worker", where="status = 'running'"),
    _partial("tasks_revoked", "worker", where="revoked IS NOT NULL"),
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

# Messages to runs, from other runs or from an application's transaction, until a turn takes them.
outbox = _table(
    "outbox",
    _key("id", Serial),
    _required("run_id", Key),
    _required("body"),
    Index("queuety_outbox_run", "run_id"),
    rowid=True,
)

# Handlers' log lines, and the chunks that they stream through `ctx.emit`.
notes = _table(
    "notes",
    _key("id", Serial),
    _required("run_id", Key),
    _required("kind"),
    _required("ticket", BigInteger),
    _required("content"),
    Column("after_entry", BigInteger),  # its place in the timeline; null in format 0001
    Index("queuety_notes_run", "run_id", "id"),
    _partial("notes_chunks", "run_id", "ticket", "id", where="kind = 'chunk'"),
    rowid=True,
)

# What handlers store through `ctx.put_artifact`.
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

# One row for each worker. Once it is deleted, other workers take over that one's tasks.
leases = _table(
    "leases",
    _key("id"),
    _required("details"),
    _required("expires_at", Double),
)

# How many attempts each rate limit still counts, and until when.
starts = _table("starts", _key("scope"), _key("expires_at", Double), _required("count", Integer))

# Paused queues, and `rules_version`, which changes with them and with every `apply`.
settings = _table("queue_settings", _key("key"), _required("value"))

schedules = _table(
    "schedules",
    _key("id"),
    _required("name", Key),
    _required("number", Integer),  # its place in the definition's list
    _required("next_slot", Double),  # the scheduled time of its next run
    _required("due", Double),  # the same, or later while it waits for its last run to end
    _required("paused", Boolean),
    Column("last_run", Key),
    Index("queuety_schedules_due", "paused", "due"),
)

# Attempts by minute, handler, outcome and bucket of duration. Minute 0 holds the totals.
metrics = _table(
    "metrics",
    _key("minute", BigInteger),
    _key("handler"),
    _key("outcome"),
    _key("bucket", Integer),
    _required("count", BigInteger),
    _required("seconds", Double),
)
