"""Handlers and guards, which both the model and the product call.

Each is a pure function of all its arguments and of the virtual time, and so are its failures. One
wrong argument therefore changes all that follows.
"""

import json
import re
import zlib
from types import SimpleNamespace

from tests.model.reference.errors import PermanentError, RetryLater

WORDS = ["ash", "birch", "cedar", "elm", "fir", "oak"]
RUN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")
ERRORS_WITH_OUR_MESSAGE = {"ArithmeticError", "PermanentError", "Failed", "Custom"}

clock = SimpleNamespace(now=0)


def comparable_error(error):
    if error and error["type"] not in ERRORS_WITH_OUR_MESSAGE:
        return error | {"message": None}
    return error


def as_text(arguments):
    plain = dict(arguments)
    if ctx := plain.get("ctx"):
        plain["ctx"] = [ctx.run_id, ctx.step, ctx.attempt]
    if "error" in plain:
        plain["error"] = comparable_error(plain["error"])
    return json.dumps(plain, sort_keys=True)


def digest(arguments):
    """Run ids are random, so they are left out: a seed should give the same story each time."""
    return zlib.crc32(RUN_ID.sub("", f"{as_text(arguments)} {clock.now:.0f}").encode())


def risky(arguments):
    """The digest, or now and then a failure."""
    number, luck = divmod(digest(arguments), 100)
    if luck < 2:
        raise PermanentError(f"never {number}")
    if luck < 5:
        raise RetryLater(1 + number % 3)
    if luck < 15:
        raise ArithmeticError(f"not yet {number}")
    return number


def word(number):
    return WORDS[number % len(WORDS)]


def by_name(ctx, a, w, b=-1, note=None):
    number = risky(locals())
    return {"a": number % 97, "w": word(number)}


def whole_state(ctx, state):
    number = risky(locals())
    state["xs"].append("a handler may change its own copy")
    return {"b": number % 89, "xs": [number % 7, number % 11, number % 13][: number % 4]}


def in_scope(
    ctx,
    run,
    now,
    item=None,
    entry=None,
    index=None,
    iteration=None,
    error=None,
    event=None,
    event_payload=None,
    payload=None,
):
    return {"t": risky(locals()) % 83}


def any_keys(ctx, m, **rest):
    number = risky(locals())
    m.clear()
    return {"m": {"items": number % 79, word(number): "{{ data }}"}}


def scalar(ctx, xs, tag, a=-1):
    number = risky(locals())
    return [number % 73, None, [number % 5, tag]][number % 3]


def fragile(ctx, a, tag):
    number = digest(locals())
    if number % 5 < 3:
        raise ArithmeticError(f"broken {number}")
    return {"a": number % 43}


def needs_t(ctx, t):
    return {"b": risky(locals()) % 71}


def steady(tag, item=None, entry=None, index=None):
    return digest(locals()) % 67


def rewrite_bulk(ctx, a, bulk=()):
    number = risky(locals())
    return {"bulk": [*bulk[1:], number] if isinstance(bulk, list) else f"{number}{bulk}"}


def extend_log(ctx, a, log=()):
    """Gives the list back longer, and now and then with an earlier item changed or dropped."""
    number = risky(locals())
    item = {"n": number, "text": word(number) * (1, 100, 500)[number % 3]}
    kept = [log[1:], [*log[:-1], number], *[log] * 5][number % 7]
    return {"log": [*kept, item]}


def spawn(ctx, name, given, signal=None):
    arguments = dict(locals())
    run = ctx.dispatch(name, given)
    if signal:
        ctx.send(run, signal, {"a": digest(arguments) % 61, "note": "from ctx"})
    risky(arguments)
    return run


def name_event(ctx, state, options):
    number = risky(locals())
    return options[number % len(options)]


def fire_event(ctx, a, options, event_payload):
    number = risky(locals())
    event = {"_event": options[number % len(options)], "_event_payload": {"a": number % 59}}
    return {"b": number % 53} | (event if number % 5 else {})


def configured(ctx, b, tag):
    return {"a": risky(locals()) % 47}


configured.config = lambda: {"max_attempts": 2, "backoff": ["7s"]}


def verdict(arguments):
    number, luck = divmod(digest(arguments), 100)
    if luck < 14:
        raise ArithmeticError(f"undecided {number}")
    return luck > 40


def guard_by_name(tag="none", a=-1, w="none", note=None):
    return verdict(locals())


def guard_by_state(state, event, event_payload):
    return verdict(locals())


def guard_by_with(payload, **rest):
    return verdict(locals())


GUARDS = [guard_by_name, guard_by_state, guard_by_with]
HANDLERS = [
    *(by_name, whole_state, in_scope, any_keys, scalar, needs_t, steady, rewrite_bulk),
    *(extend_log, fragile, spawn, name_event, fire_event, configured, *GUARDS),
]


def path_of(handler):
    return f"tests.model.app:{handler.__name__}"


BY_PATH = {path_of(each): each for each in HANDLERS}
