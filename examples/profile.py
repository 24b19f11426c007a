"""The handlers of `enrich_profile`. Each parameter is filled from the state key of its name."""

import json
import logging
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TypedDict

from examples import sample_data
from queuety import Context

log = logging.getLogger(__name__)


@dataclass
class User:
    id: int
    handle: str
    joined: date


class Account(TypedDict):
    user: User


class Social(TypedDict):
    followers: int
    mutuals: int


class Payments(TypedDict):
    payments: list[Decimal]


class Activity(TypedDict):
    actions: dict[str, int]


class Profile(TypedDict):
    handle: str
    member_since: int
    followers: int
    mutuals: int
    total_spent: str
    top_action: str


class Saved(TypedDict):
    profile: Profile


def fetch_user(user_id: int) -> Account:
    return {"user": User(user_id, f"user{user_id}", sample_data.signup_day(user_id))}


def fetch_social_profile(user: User) -> Social:
    followers, following = sample_data.follows(user.id)
    return {"followers": len(followers), "mutuals": len(followers & following)}


def fetch_payment_history(user: User) -> Payments:
    return {"payments": sample_data.payments(user.id)}


def fetch_activity_log(user: User) -> Activity:
    return {"actions": Counter(sample_data.actions(user.id))}


def merge_and_save(
    user: User,
    followers: int,
    mutuals: int,
    payments: list[Decimal],
    actions: dict[str, int],
    ctx: Context,
) -> Saved:
    profile = Profile(
        handle=user.handle,
        member_since=user.joined.year,
        followers=followers,
        mutuals=mutuals,
        total_spent=str(sum(payments)),
        top_action=max(sorted(actions), key=actions.__getitem__),
    )
    ctx.put_artifact("profile.json", json.dumps(profile, indent=2))
    log.info("Saved the profile of %s", user.handle)
    return {"profile": profile}
