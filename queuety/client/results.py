"""What the client returns. Attributes are the fields of the JSON; times are ISO 8601 in UTC."""

from typing import Any, Literal

from msgspec import Struct

from queuety.values import Json, JsonObject


class Result(Struct):
    """Also reads as a mapping, so `dict(result)` works, and a web framework can return one."""

    def keys(self) -> tuple[str, ...]:
        return self.__struct_fields__

    def __getitem__(self, field: str) -> Any:
        if field not in self.__struct_fields__:
            raise KeyError(field)
        return getattr(self, field)


class Record(dict[str, Any]):
    """A result whose fields depend on its kind. They are attributes too."""

    def __getattr__(self, field: str) -> Any:
        try:
            return self[field]
        except KeyError:
            raise AttributeError(field) from None


class Error(Result):
    type: str
    message: str
    step: str | None = None


class Refusal(Result):
    event: str
    reason: str
    at: str
    entry: int


class RunSummary(Result):
    id: str
    kind: str
    name: str
    status: str
    error: Error | None
    definition_version: str | None
    definition_hash: str
    revision: str
    idempotency_key: str | None
    parent_id: str | None
    # Each has a `kind`: task, retry, event, delay, timer, runs, parallel, for_each,
    # handlers (an ending run awaits those that execute), resume or parent.
    waiting_for: list[Record]
    created_at: str
    finished_at: str | None
    current_state: str | None
    available_events: list[str] | None
    held_events: int
    refused_events: int  # refused after their senders were told that they were held
    last_refusal: Refusal | None
    ending: str | None  # how a run that is still cleaning up will end
    compensation: Literal["running", "completed", "failed"] | None
    cleanup_error: Error | None  # of a compensation, `on_failure` or `finally`
    can_retry: bool
    last_entry: int


class RunStatus(RunSummary):
    state: JsonObject
    output: Json


class Sent(Result):
    outcome: Literal["applied", "held", "duplicate"]
    current_state: str | None
    run_id: str


class Applied(Result):
    name: str
    kind: str
    version: str | None
    hash: str
    change: Literal["created", "updated", "unchanged", "retired"]
    diff: str | None = None
    live_runs_on_older_versions: int = 0
    warnings: list[str] = []


class DefinitionInfo(Result):
    name: str
    kind: str
    version: str | None
    hash: str
    revision: str
    description: str | None
    applied_at: str | None
    source: str


class LogLine(Result):
    id: int
    at: str
    task: int  # the entry that began its step
    step: str
    attempt: int
    level: str
    logger: str
    message: str


class Chunk(Result):
    id: int
    at: str
    task: int
    step: str
    attempt: int
    chunk: Json


class Artifact(Result):
    key: str
    form: Literal["bytes", "text", "json"]
    size: int
    step: str
    stored_at: str


class TracedAttempt(Result):
    attempt: int
    status: Literal["succeeded", "failed", "deferred", "lost"]
    entry: int
    worker: str
    queue: str
    started_at: str | None
    finished_at: str
    duration: float | None  # seconds
    input: JsonObject | None
    output: Json
    error: JsonObject | None  # type, message, traceback


class TracedTask(Result):
    id: int  # the entry that began its step
    step: str
    path: str
    strand: str
    handler: str
    queue: str
    status: str  # queued, running, retrying, paused, succeeded, buried or cancelled
    queued_at: str
    attempts: list[TracedAttempt] = []
    input: JsonObject | None = None
    output: Json = None
    error: JsonObject | None = None
    state_before: JsonObject | None = None
    state_after: JsonObject | None = None
    omitted: list[str] = []  # what was left out to keep the trace small, such as `input.rows`


class Group(Result):
    """One execution of a step or, for a machine, one visit to a state."""

    id: int
    kind: str  # the step's, or `state`
    name: str
    path: str | None
    strand: str | None
    status: str  # running, completed, failed, skipped or cancelled
    started_at: str
    finished_at: str | None = None
    output: Json = None
    error: JsonObject | None = None
    child: str | None = None  # the run that it started
    appended: JsonObject | None = None  # by key, the item that an `append` added
    steps: list["Group"] = []  # of a visit


class TracedEvent(Result):
    id: int
    event: str
    payload: Json
    at: str
    outcome: Literal["held", "applied", "refused", "duplicate"] = "held"
    reason: str | None = None


class Trace(Result):
    run: RunStatus
    groups: list[Group]
    events: list[TracedEvent]
    tasks: list[TracedTask]
    logs: list[LogLine]
    artifacts: list[Artifact]
    chunks: list[Chunk]


class QueueInfo(Result):
    name: str
    paused: bool = False
    ready: int = 0
    limited: int = 0
    running: int = 0
    retrying: int = 0
    oldest_seconds: float = 0  # how long the oldest ready or limited task has waited
    missing_handlers: list[str] = []


class WorkerInfo(Result):
    id: str
    host: str
    pid: int
    queues: list[str]
    concurrency: int
    started_at: str


class Overview(Result):
    queues: list[QueueInfo]
    workers: list[WorkerInfo]
    counts: dict[str, int]  # runs by status
    count_cap: int  # no count goes higher than this


class HandlerMetrics(Result):
    handler: str
    succeeded: int
    failed: int
    deferred: int
    per_second: float | None
    error_rate: float
    seconds: float  # of all its attempts
    p50: float
    p95: float
    p99: float
    buckets: list[tuple[float, int]]  # the attempts in each bucket, by its upper bound in seconds


class Minute(Result):
    at: str
    succeeded: int
    failed: int


class Metrics(Result):
    window: float | None  # seconds; None for all time
    queues: list[QueueInfo]
    handlers: list[HandlerMetrics]
    minutes: list[Minute]
    refused_events: dict[str, int]  # those that had been held, by the name of their definition


class ScheduleInfo(Result):
    name: str
    cron: str | None
    every: float | None
    timezone: str
    overlap: str
    catch_up: str
    paused: bool
    next_at: str
    last_run: str | None


class Purged(Result):
    purged: int
    kept: int  # old enough, but a run that stays needs them
    dry_run: bool
