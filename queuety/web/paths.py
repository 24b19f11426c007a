"""Paths that hold users' text. A slash in a key may be written as it is, or as `%2F`."""

import re
from urllib.parse import quote, unquote

from fastapi import Request
from starlette.convertors import Convertor, register_url_convertor
from starlette.types import Scope

_SYNTAX = re.compile(r"[%/\n]")


class _Text(Convertor[str]):
    regex = ".+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return segment(value)


class _Name(_Text):
    regex = "[^/]+"


class _Run(_Text):
    regex = "[^/:]+(?::.*?)?"  # an id, or NAME:KEY


register_url_convertor("queuety_text", _Text())
register_url_convertor("queuety_name", _Name())
register_url_convertor("queuety_run", _Run())

RUN = "/runs/{run:queuety_run}"
DEFINITION = "/definitions/{name:queuety_name}"


def segment(text: str) -> str:
    return quote(text, safe="")


def for_routing(scope: Scope) -> str:
    """The decoded path, in which a slash that came encoded stays so until its route is chosen."""
    raw = (scope.get("raw_path") or b"").decode("latin-1")
    parts = map(unquote, raw.split("/")) if unquote(raw) == scope["path"] else None
    escaped = (_SYNTAX.sub(_escape, part) for part in parts or scope["path"].split("/"))
    return "/".join(escaped)


def _escape(found: re.Match[str]) -> str:
    return segment(found[0])


def root(request: Request) -> str:
    """The prefix under which the application is mounted, ready for a link."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def below_root(request: Request) -> str:
    path: str = request.scope["path"]
    prefix = request.scope.get("root_path", "").rstrip("/")
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
