"""Calls a job's handler, and turns what it returns or raises into a result for the engine."""

import contextvars
import traceback
from collections.abc import Callable
from inspect import isawaitable, isgenerator
from time import time
from typing import Any

from queuety.errors import (
    InvalidInput,
    LimitExceeded,
    PermanentError,
    RetryLater,
    StepError,
    ValueUnreadable,
)
from queuety.handlers.binding import Binding
from queuety.handlers.loading import Handler
from queuety.records.inputs import Deferred, Failed, HandedBack, Result, Succeeded
from queuety.times import parse_duration
from queuety.values import JsonObject, encode, printable, to_json
from queuety.worker.context import Context
from queuety.worker.job import Job, current_job

_MAX_RETRY_AFTER = 86_400.0


def call(job: Job, handler: Handler) -> Result:
    """Call it with no context variables set, so that none passes from one attempt to the next."""
    return contextvars.Context().run(_call, job, handler)


def _call(job: Job, handler: Handler) -> Result:
    current_job.set(job)
    try:
        arguments, ctx = _arguments(job, handler)
        returned = handler.call(**arguments)
    except BaseException as error:
        return failed(job, error)
    return _succeeded(job, returned, ctx)


async def call_async(job: Job, handler: Handler) -> Result:
    """Await this in an asyncio task that has no context variables set."""
    current_job.set(job)
    try:
        arguments, ctx = _arguments(job, handler)
        returned = await handler.call(**arguments)
    except BaseException as error:
        return failed(job, error)
    return _succeeded(job, returned, ctx)


def failed(job: Job, error: BaseException, has_returned: bool = False) -> Result:
    """`has_returned` says that only the output was refused, so the handler has had its effect."""
    if isinstance(error, ValueUnreadable):  # the database failed, not the handler
        return HandedBack(of=job.invocation.ticket, strand=job.invocation.strand)
    if isinstance(error, RetryLater):
        try:
            return attempt(job, Deferred, delay=parse_duration(error.after))
        except InvalidInput as invalid:
            error = PermanentError(f"RetryLater: {invalid}")
    return attempt(
        job,
        Failed,
        error=_describe(job, error),
        permanent=isinstance(error, PermanentError | StepError),
        effect_unknown=has_returned,
        retry_after=_least_delay(error),
    )


def attempt(job: Job, kind: Callable[..., Result], **fields: Any) -> Result:
    """A result of some kind, with what every attempt records: its worker, times and input."""
    invocation, now = job.invocation, time()
    if (binding := job.binding) is not None:
        recorded = binding.recorded or None
        secrets = binding.secrets
        fields["input"] = recorded if secrets is None else secrets.in_messages.value(recorded)
        fields["reads"], fields["as_of"] = tuple(binding.reads), invocation.as_of
    return kind(
        of=invocation.ticket,
        strand=invocation.strand,
        attempt=invocation.attempt,
        worker=job.host.worker,
        started_at=job.started_at or now,
        finished_at=now,
        **fields,
    )


def _arguments(job: Job, handler: Handler) -> tuple[dict[str, Any], Context | None]:
    """The handler's arguments, and the `ctx` among them if it asks for one."""
    job.started_at = time()
    if not (handler.parameters or job.invocation.call.arguments):
        return {}, None
    job.binding = Binding(job.invocation)
    arguments = job.binding.arguments(handler, lambda: Context(job))
    ctx = arguments.get("ctx")
    return arguments, ctx if type(ctx) is Context else None


def _succeeded(job: Job, returned: object, ctx: Context | None) -> Result:
    """The attempt still fails if its output can't be stored."""
    invocation = job.invocation
    try:
        is_guard = invocation.call.method == "allows" and not (
            isawaitable(returned) or isgenerator(returned)
        )
        output = bool(returned) if is_guard else to_json(returned, "output")
        if job.binding is not None and job.binding.secrets is not None:
            output = job.without_secrets(output, "the result")
        size = job.output_bytes = len(encode(output))
        if size > (limit := invocation.definition.limits.max_state_bytes):
            raise LimitExceeded(f"the output is {size:,} bytes, and max_state_bytes is {limit:,}")
        effects, cut_short = (tuple(ctx._effects), ctx._cut_short) if ctx else ((), False)
        return attempt(job, Succeeded, output=output, effects=effects, cut_short=cut_short)
    except BaseException as error:
        return failed(job, error, has_returned=True)


def _describe(job: Job, error: BaseException) -> JsonObject:
    frames = error.__traceback__ and error.__traceback__.tb_next  # skip our own frame
    try:
        message = str(error)
        trace = "".join(traceback.format_exception(type(error), error, frames))
    except BaseException:
        message, trace = "(its message can't be printed)", "".join(traceback.format_tb(frames))
    return {
        "type": printable(type(error).__name__),
        "message": job.clean(message),
        "traceback": None if isinstance(error, StepError) else job.clean(trace),
    }


def _least_delay(error: BaseException) -> float:
    """An exception may ask, through `retry_after`, for a longer wait before the next attempt."""
    try:
        seconds = float(error.retry_after)  # type: ignore[attr-defined]
    except Exception:
        return 0
    return min(seconds, _MAX_RETRY_AFTER) if seconds > 0 else 0
