"""JSON from an option, a file or standard input."""

import json
import sys
from io import StringIO
from typing import IO, NoReturn

import click

from queuety.client.json_streams import STRICT, Unacceptable
from queuety.errors import InvalidInput
from queuety.values import MAX_DEPTH, Json

MAX_PAYLOAD_MIB = 32
MAX_FILE_MIB = 256  # of an `--each` file

_PAYLOAD_HINT = """ Write it as '{"id": 1}', or name a file with @FILE."""
_LINES_HINT = " Each line must hold one whole JSON object."


def read_payload(option: str | None) -> Json:
    if option is None:
        return None
    if option == "-" or option.startswith("@"):
        path = option.removeprefix("@")
        return _parse(_read_text(path, MAX_PAYLOAD_MIB), _name_of(path))
    return _parse(option, "--payload", hint=_PAYLOAD_HINT)


def open_input(path: str) -> IO[bytes]:
    """`-` is standard input, which stays open after a `with`."""
    if path == "-" and sys.stdin is None:
        raise InvalidInput("Standard input is closed. Pipe the JSON in, or name a file.")
    try:
        return click.open_file(path, "rb")
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: OSError) -> InvalidInput:
    return InvalidInput(f"Can't read {_name_of(path)!r}: {error.strerror}.")


def read_json_lines(path: str) -> dict[str, Json]:
    """Each line's value, under the label that an error about it should use."""
    values, name = {}, _name_of(path)
    for number, line in enumerate(StringIO(_read_text(path, MAX_FILE_MIB), newline=None), start=1):
        if line := line.rstrip():
            source = f"{name}, line {number}"
            if (value := _parse(line, source, is_line=True, hint=_LINES_HINT)) is None:
                raise InvalidInput(f"{source} is null. Write {{}} for an empty payload.")
            values[f"{source}: payload"] = value
    return values


def _name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def _read_text(path: str, max_mib: int) -> str:
    name, limit = _name_of(path), max_mib * 2**20
    try:
        with open_input(path) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(data) > limit:
        raise InvalidInput(f"{name} is too large: the limit is {max_mib} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        _refuse_encoding(name, error.object.count(b"\n", 0, error.start) + 1)
    if (at := text.find("\0")) >= 0:
        _refuse_encoding(name, text.count("\n", 0, at) + 1)
    return text


def _refuse_encoding(name: str, line: int) -> NoReturn:
    raise InvalidInput(
        f"{name}, line {line} is not UTF-8 text. It may be UTF-16 or another encoding; "
        "save it as UTF-8."
    ) from None


def _parse(text: str, source: str, *, is_line: bool = False, hint: str = "") -> Json:
    if not text.strip():
        raise InvalidInput(f"{source} is empty, and should hold JSON.{hint}")
    try:
        return STRICT.decode(text)
    except json.JSONDecodeError as error:
        place = f"{'' if is_line else f'line {error.lineno}, '}column {error.colno}"
        found = repr(rest) if (rest := text[error.pos : error.pos + 20]) else "the end"
        fault = f"is not valid JSON. {error.msg.removesuffix(' at')} at {place}: {found}.{hint}"
    except Unacceptable as error:
        fault = str(error)
    except RecursionError:
        fault = f"is nested over {MAX_DEPTH} levels deep."
    except ValueError:
        fault = "holds an integer of over 4,000 digits. Write it as text."
    raise InvalidInput(f"{source} {fault}")
