"""What the commands that look at runs print."""

import json
import re

from queuety.cli.layout import table

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def test_status_says_what_a_run_waits_for_and_what_to_do(cli):
    q = cli.project.q
    door, hello = q.dispatch("door"), q.dispatch("hello")
    assert f"queuety send {door} push" in cli("status", door).stdout
    assert "a worker on the queue default" in cli("status", hello).stdout
    q.pause_queue("default")
    assert "queuety queue resume default" in cli("status", hello).stdout
    q.pause(hello)
    advice = cli("status", hello, "--db", "queuety.db").stdout
    assert f"queuety resume {hello} --db queuety.db" in advice


def test_status_leads_from_a_failed_parent_to_the_traceback(cli):
    cli.project.write("workflow: outer\nsteps: [{workflow: fragile}]", file="outer.yaml")
    cli("apply")
    parent = cli.project.finish("outer").id
    (child,) = cli.json("list", "--parent", parent)
    assert f"queuety status {child['id']}" in cli("status", parent).stdout
    assert 'raise ValueError("the well is dry")' in cli("status", child["id"]).stdout


def test_status_explains_compensation(cli):
    saga = """
    workflow: saga
    steps:
      - {call: "app:greet", compensate: [{call: "app:fragile", max_attempts: 1}]}
      - fail: out of stock
    """
    cli("apply", cli.project.write(saga, file="saga.yaml"))
    id = cli.project.finish("saga").id
    text = cli("status", id).stdout
    assert "out of stock" in text
    assert "cleanup error  ValueError: the well is dry" in text
    assert "To repeat the compensations that failed" in text
    cli.project.mark("mended")
    cli("retry", id)
    cli.project.drain()
    assert "can't be retried" in cli("status", id).stdout


def test_status_without_a_run_shows_queues_and_counts(cli):
    cli.project.q.dispatch("hello")
    text = cli("status").stdout
    assert "1 running" in text
    assert re.search(r"default +open +1 ", text)


def test_list_filters_and_pages(cli):
    ids = cli.project.q.dispatch_many("asks", [{}] * 3)[::-1]
    cli.project.q.dispatch("door")
    first = cli("list", "--name", "asks", "--limit", 2)
    assert [line.split()[0] for line in first.stdout.splitlines()] == ["ID", *ids[:2]]
    rest = cli.json("list", "--kind", "workflow", *first.stderr.split()[-2:])
    assert [run["id"] for run in rest] == ids[2:]
    assert "Did you mean 'failed'?" in cli("list", "--status", "faild", status=1).stderr


def test_timeline_state_at_and_trace(cli):
    id = cli.project.finish("hello", {"name": "Ada"}).id
    assert re.search(r"step_completed +greet: .*Hello, Ada", cli("timeline", id).stdout)
    first, *_, last = cli.json("timeline", id)
    assert cli.json("state-at", id, first["id"]) == {"name": "Ada"}
    assert "greeting" in cli.json("state-at", id, last["id"])
    text = cli("trace", id).stdout
    for part in ('input    {"name":"Ada"}', "1 succeeded", "greeting Ada", "card"):
        assert part in text
    assert cli.json("trace", id)["tasks"][0]["status"] == "succeeded"


def test_logs_hold_lines_and_chunks_and_can_be_followed(cli):
    id = cli.project.q.dispatch("hello")
    assert cli.json("logs", id) == []
    with cli.project.working():
        followed = cli("logs", id, "--follow", "--json").stdout
    notes = [json.loads(line) for line in followed.splitlines()]
    assert [note["kind"] for note in notes] == ["log", "chunk"]
    assert cli.json("logs", id) == notes
    assert cli("logs", id).stdout == cli("logs", id, "--follow").stdout


def test_a_pipe_gets_an_artifacts_exact_bytes_and_a_terminal_does_not(cli):
    id = cli.project.finish("hello", {"name": "\x1b[31m"}).id
    assert {each["key"] for each in cli.json("artifacts", id)} == {"card", "blob"}
    assert cli("artifacts", id, "blob").stdout_bytes == b"\x00\xff"
    assert cli("artifacts", id, "card").stdout == "Dear \x1b[31m"
    assert cli.on_terminal("artifacts", id, "card") == "Dear \\x1b[31m\n"
    assert "binary" in cli.on_terminal("artifacts", id, "blob")


def test_no_control_character_from_data_is_printed(cli):
    hostile = "\x1b]0;title\x07\x9b\u202e"
    payload = json.dumps({hostile: hostile})
    outputs = [cli("run", "hostile", "--key", hostile, "--payload", payload, status=1).stderr]
    for verb in ("status", "timeline", "trace", "logs"):
        outputs += [cli(verb, f"hostile:{hostile}", *json).stdout for json in ([], ["--json"])]
    outputs.append(cli("list").stdout)
    for text in outputs:
        assert "[bold]x[/bold]" in text
        assert not CONTROLS.search(text)
    assert not CONTROLS.search(cli("status", hostile, status=1).stderr)
    assert cli.json("status", f"hostile:{hostile}")["state"] == {hostile: hostile}


def test_a_huge_run_is_cut_short_but_keeps_its_failures(cli):
    id = cli.project.finish("fan").id
    for verb, longest in (("timeline", 100), ("trace", 500)):
        short, whole = cli(verb, id).stdout, cli(verb, id, "--all").stdout
        assert len(short.splitlines()) < longest < len(whole.splitlines())
        assert "item[333]" in short
        assert "--all shows them" in short
    assert cli("trace", id).stdout.index("lost item") < cli("trace", id).stdout.index("item[0]")
    assert len(cli.json("logs", id)) == 600


def test_tables_fit_80_columns_and_keep_ids_whole(cli):
    id = cli.project.finish(
        "hello",
        {"name": "long " * 50},
    ).id
    failed = cli.project.finish("fragile").id
    listing = cli.on_terminal("list")
    assert id in listing
    assert failed in listing
    lines = (listing + cli.on_terminal("timeline", id)).splitlines()
    assert max(map(len, lines)) == 80


def test_columns_line_up_in_any_script():
    _, *rows = table(("NAME", "N"), [("日本", 1), ("e\u0301", 2)])
    assert rows == ["日本  1", "e\u0301     2"]


def test_timeline_and_trace_come_in_pages(cli):
    id = cli.project.finish("hello", {"name": "Ada"}).id
    first = cli("timeline", id, "--limit", 2)
    assert [line.split()[0] for line in first.stdout.splitlines()] == ["ENTRY", "1", "2"]
    rest = cli("timeline", id, "--json", *first.stderr.split()[-2:])
    assert (json.loads(rest.stdout), rest.stderr) == (cli.json("timeline", id)[2:], "")
    assert cli.json("trace", id, "--limit", 1)["tasks"] == []
    assert "Hello, Ada" in cli("trace", id, "--after", 1, "--limit", 1).stdout


def test_an_append_is_shown(cli):
    cli("apply", cli.project.write("{workflow: a, steps: [append: {xs: 7}]}", file="a.yaml"))
    id = cli.project.finish("a").id
    assert 'append: appended {"xs":7}' in cli("timeline", id).stdout
    assert 'appended  {"xs":7}' in cli("trace", id).stdout


def test_a_trace_that_leaves_out_states_says_so(cli, monkeypatch):
    monkeypatch.setattr("queuety.client.tracing.STATE_BUDGET", 0)
    said = cli("trace", cli.project.finish("fan").id, "--json").stderr
    assert "The states of 598 tasks were left out" in said
