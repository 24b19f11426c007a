"""Each execution leaves a mark outside the database, and returns a token that only it has."""

import asyncio
import json
import os
import random
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from queuety import Context

MARKS_VARIABLE = "CHAOS_MARKS"
_LONGEST_PAUSE = 0.03

Output = dict[str, Any]


def add(ctx: Context, total: int, by: int = 1, token: str | None = None) -> Output:
    began = time.time()
    time.sleep(random.uniform(0, _LONGEST_PAUSE))
    return _mark(ctx, token, began, total=total + by)


async def add_async(ctx: Context, total: int, by: int = 1, token: str | None = None) -> Output:
    began = time.time()
    await asyncio.sleep(random.uniform(0, _LONGEST_PAUSE))
    return _mark(ctx, token, began, total=total + by)


def add_at_third_attempt(ctx: Context, total: int, token: str | None = None) -> Output:
    if ctx.attempt < 3:
        raise ConnectionError("not yet")
    return add(ctx, total, token=token)


def spawn(ctx: Context, total: int) -> Output:
    ctx.send(ctx.dispatch("waits", {"total": total}), "go", {"by": 5})
    return add(ctx, total)


def report(ctx: Context, result: object, token: str | None = None) -> Output:
    return _mark(ctx, token, time.time(), result=result)


def is_approved(approved: bool) -> bool:
    return approved


def _mark(ctx: Context, after: str | None, began: float, **output: object) -> Output:
    """`after` is the token of the result that this execution built on."""
    output["token"] = uuid4().hex
    mark = {"key": ctx.key, "step": ctx.step, "after": after, "output": output}
    with Path(os.environ[MARKS_VARIABLE]).open("ab", buffering=0) as marks:
        marks.write(json.dumps({**mark, "began": began, "ended": time.time()}).encode() + b"\n")
    return output
