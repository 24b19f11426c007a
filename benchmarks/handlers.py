"""The handlers of benchmarks/definitions/. Like the peers' steps, each returns a small mapping."""

import asyncio
import logging
import secrets
import time

log = logging.getLogger(__name__)

Stamp = dict[str, float]


def step() -> Stamp:
    return {"at": time.time()}


async def async_step() -> Stamp:
    return step()


class ClassStep:
    def handle(self) -> Stamp:
        return step()


def step_with(user: int, label: str) -> Stamp:
    return step()


def logging_step() -> Stamp:
    log.info("at work")
    return step()


def allow() -> bool:
    return True


def wait(seconds: float = 0.1) -> Stamp:
    time.sleep(seconds)
    return step()


async def async_wait(seconds: float = 0.1) -> Stamp:
    await asyncio.sleep(seconds)
    return step()


def compute() -> Stamp:
    return {"sum": sum(number * number for number in range(300_000))}


def answer(messages: list[dict[str, str]]) -> dict[str, object]:
    return {"messages": [*messages, {"role": "assistant", "text": secrets.token_hex(10_000)}]}


def add_item(items: list[int], iteration: int) -> dict[str, object]:
    return {"items": [*items, iteration]}
