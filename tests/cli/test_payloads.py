"""`--payload` and `--each`, with files as people save them."""

from pathlib import Path

import pytest

from queuety.cli import reading
from queuety.errors import InvalidInput

PAYLOAD = {"name": "Zoë 日本\u2028"}
TEXT = '{"name": "Zoë 日本\u2028"}'


def states(cli, result):
    return [cli.project.q.status(id).state for id in result.stdout.split()]


def test_a_payload_comes_from_the_option_a_file_or_standard_input(cli):
    saved = f"\r\n{TEXT}\r\n".encode("utf-8-sig")
    Path("my payload.json").write_bytes(saved)
    for option in (TEXT, "@my payload.json", "-"):
        assert states(cli, cli("dispatch", "asks", "--payload", option, input=saved)) == [PAYLOAD]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_each_starts_a_run_a_line_in_order(cli, ending):
    saved = ending.join([TEXT, "", "  ", '{"name": "b"}']).encode("utf-8-sig")
    Path("my runs.jsonl").write_bytes(saved)
    for path in ("my runs.jsonl", "-"):
        result = cli("dispatch", "asks", "--each", path, input=saved)
        assert states(cli, result) == [PAYLOAD, {"name": "b"}]


BAD = {
    "syntax": (b'{\n "a": 1,\n "b": }', "line 3, column 7"),
    "utf-16": (TEXT.encode("utf-16"), "save it as UTF-8"),
    "utf-16 with no mark": ('{"a": 1}'.encode("utf-16-le"), "save it as UTF-8"),
    "latin-1": ('{\n"a": "é"}'.encode("latin-1"), "line 2 is not UTF-8"),
    "nan": (b'{"a": NaN}', "holds NaN"),
    "overflow": (b'{"a": 1e999}', "payload.a is inf"),
    "repeated key": (b'{"a": {"b": 1, "b": 2}}', "repeats the key 'b'"),
    "deep": (b'{"a":' * 101 + b"1" + b"}" * 101, "over 100 levels"),
    "far too deep": (b"[" * 1_000_000, "over 100 levels"),
    "long integer": (b'{"a": ' + b"9" * 5000 + b"}", "over 4,000 digits"),
    "surrogate": (rb'{"a": "\ud800"}', "lone surrogate"),
    "list": (b"[1]", "must be a JSON object"),
    "empty": (b"\n", "is empty"),
    "schema": (b'{"name": 1}', "payload.name"),
}


def test_a_bad_payload_is_explained_and_starts_nothing(cli):
    for case, (data, cause) in BAD.items():
        result = cli("dispatch", "hello", "--payload", "-", input=data, status=1)
        assert cause in result.stderr, case
        assert result.stdout == ""
    assert cli.json("list") == []


def test_a_bad_line_is_named_and_nothing_starts(cli):
    for line in ("{oops", '{"name": 1}', "null", "[]", '{"a": Infinity}', '{"a": 1} {"a": 2}'):
        lines = f"{TEXT}\n\n{line}\n{TEXT}\n".encode()
        assert "line 3" in cli("dispatch", "hello", "--each", "-", input=lines, status=1).stderr
    assert cli.json("list") == []


def test_input_is_taken_up_to_its_limit(cli, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PAYLOAD_MIB", 1)
    cli("dispatch", "asks", "--payload", "-", input="{}".ljust(2**20))
    over = cli("dispatch", "asks", "--payload", "-", input="{}".ljust(2**20 + 1), status=1)
    assert "the limit is 1 MiB" in over.stderr


def test_a_file_that_is_missing_or_lacks_its_at_sign(cli):
    assert "No such file" in cli("dispatch", "asks", "--payload", "@gone.json", status=1).stderr
    assert "@FILE" in cli("dispatch", "asks", "--payload", "user.json", status=1).stderr


@pytest.mark.parametrize("option", ["--payload", "--key"])
def test_each_excludes_a_single_payload_or_key(bare, option):
    assert option in bare("dispatch", "asks", "--each", "-", option, "{}", status=2).stderr


def test_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InvalidInput, match="Standard input is closed"):
        reading.read_payload("-")
