"""Stands in for remote services: generated records, the same each time for the same user."""

import time
from datetime import date, timedelta
from decimal import Decimal
from random import Random

LATENCY_SECONDS = 0.05  # enough for a trace to show the branches overlap
FIRST_DAY = date(2026, 1, 1)


def _ask(service: str, user_id: int) -> Random:
    time.sleep(LATENCY_SECONDS)
    return Random(f"{service}:{user_id}")


def signup_day(user_id: int) -> date:
    return FIRST_DAY + timedelta(days=_ask("accounts", user_id).randrange(365))


def follows(user_id: int) -> tuple[set[int], set[int]]:
    """The ids that follow the user, and those that the user follows."""
    random = _ask("social", user_id)
    followers, following = (random.sample(range(200), random.randint(5, 80)) for _ in range(2))
    return set(followers), set(following)


def payments(user_id: int) -> list[Decimal]:
    random = _ask("billing", user_id)
    return [Decimal(random.randint(500, 9900)).scaleb(-2) for _ in range(random.randint(1, 5))]


def actions(user_id: int) -> list[str]:
    random = _ask("activity", user_id)
    return random.choices(["search", "comment", "upload", "share"], k=random.randint(10, 60))
