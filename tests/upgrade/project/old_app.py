"""The handlers of the runs in the fixture. Every payload has a `tag` that no other has."""

import logging
import os

import queuety

CALLS = []  # of `work`, as [run, tag, what, seen]
is_mended = True  # false while 0.1.0 writes the fixture
log = logging.getLogger(__name__)
log.setLevel(logging.INFO)


def work(run, tag, what="work", seen=None):
    CALLS.append([run["id"], tag, what, seen])
    return {what: f"{what} of {tag}" + ("" if seen is None else f" saw {seen}")}


def flaky(run, tag, seen=None):
    if not is_mended:
        raise OSError(f"{tag} is down")
    return work(run, tag, "flaky", seen)


def fatal(run, tag):
    if not is_mended:
        os._exit(1)
    return work(run, tag, "fatal")


def broken(tag):
    raise queuety.PermanentError(f"{tag} is broken")


def echo(value):
    return value


def report(ctx, tag):
    log.info("reporting %s", tag)
    ctx.emit({"chunk": tag})
    ctx.put_artifact("report", b"\x00\xff" + tag.encode())


class Allows:
    def config(self):
        return {"queue": "slow"}

    def allows(self, run, tag):
        return bool(work(run, tag, "guard"))
