"""Reads a database's address: a file's path, a URL, or libpq's `host=... dbname=...`.

A password must end up in the URL's own field, which is never shown. So an address that might be
read in another way is refused, and no error quotes it.
"""

import os
import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from queuety.errors import DatabaseError
from queuety.passwords import KEYWORD, is_file

# SQLAlchemy ends a password at its first @. Here it ends at the first @ that a valid host follows.
_URL = re.compile(
    rf"""(?P<scheme>[\w+]+)://
    (?:(?P<user>[^:/]*?)(?::(?P<password>.*?))?@)??
    (?P<place>(?:\[[^@/?\]]+]|[^@:/?]*)(?::\d*)?(?P<path>/[^@?]*)?)
    (?:\?(?P<query>[^@]*|{KEYWORD}=.*))?""",
    re.VERBOSE | re.DOTALL,
)
_STRAY_PASSWORD = re.compile(r"(?is)password\s*=|:.*@|@.*[/:]")
_HOST = re.compile(r"[\w.-]+")


def parse(target: str | os.PathLike[str] | URL) -> URL:
    try:
        url = target if isinstance(target, URL) else _from_text(os.fspath(target))
        return url if url.get_backend_name() == "sqlite" else _checked(url)
    except (ArgumentError, ValueError):
        raise DatabaseError(
            "The database's URL can't be read. Write a file's path, such as ./queuety.db, or "
            "postgresql://USER:PASSWORD@HOST:PORT/NAME with its special characters percent-encoded."
        ) from None


def _from_text(text: str) -> URL:
    if is_file(text):
        return URL.create("sqlite", database=text)
    if re.match(r"sqlite[\w+]*:", text):
        return make_url(text)
    return _from_keywords(text) if re.match(r"\s*\w+\s*=", text) else _from_url(text)


def _from_url(text: str) -> URL:
    if (parts := _URL.fullmatch(text)) is None:
        raise ValueError("not a URL")
    user, password = parts["user"], parts["password"]
    if password and re.search("@.*/", password) and not parts["path"]:
        raise ValueError("the last @ may be part of the database's name")
    query = (parts["query"] or "").replace("@", "%40")
    return make_url(f"{parts['scheme']}://{parts['place']}?{query}").set(
        username=user and unquote(user), password=password and unquote(password)
    )


def _from_keywords(text: str) -> URL:
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise psycopg_missing() from None
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(text).items()}
    except ProgrammingError:
        raise DatabaseError(
            "The database's connection string can't be read. Write it as "
            "host=HOST dbname=NAME user=USER password='PASSWORD', or start a file's path with ./"
        ) from None
    # A socket's folder and a list of hosts don't fit a URL's own fields, and go in its query.
    is_one_host = _HOST.fullmatch(given.get("host", "")) and given.get("port", "0").isdecimal()
    return URL.create(
        "postgresql",
        username=given.pop("user", None),
        password=given.pop("password", None),
        host=given.pop("host") if is_one_host else None,
        port=int(given.pop("port")) if is_one_host and "port" in given else None,
        database=given.pop("dbname", None),
        query=given,
    )


def _checked(url: URL) -> URL:
    """Refuse a URL where a password may be in a field or an option that messages show."""
    shown = [url.username, url.host, url.database]
    if "@" in (url.host or "") or any(_STRAY_PASSWORD.search(part or "") for part in shown):
        raise ValueError("a part of the password may be outside its field")
    options = (value for name, value in url.query.items() if not name.endswith("password"))
    if any("password=" in str(value).lower() for value in options):
        raise ValueError("a password is inside another option")
    if b"\0" in str(url.password).encode():
        raise ValueError("libpq would cut the address short there")
    return url


def psycopg_missing() -> DatabaseError:
    return DatabaseError("PostgreSQL needs psycopg. Install queuety's `postgres` extra.")
