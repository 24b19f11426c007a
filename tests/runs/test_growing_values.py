"""A value that grows is stored as what it grew by, and is whole wherever it is read."""

import random

import pytest
from sqlalchemy import text

from queuety.errors import DatabaseError
from queuety.store.database import Database
from queuety.turn.loading import Reader
from queuety.values import encode
from tests.support.project import engine_for

SIZES = {
    "queuety_runs": "position_json",
    "queuety_parts": "content",
    "queuety_values": "content",
    "queuety_timeline": "entries) + length(restore_points",
}


def stored_bytes(project):
    with engine_for(project.db) as engine, engine.connect() as connection:
        queries = (f"SELECT sum(length({column})) FROM {table}" for table, column in SIZES.items())
        return sum(connection.scalar(text(query)) or 0 for query in queries)


def test_a_conversation_is_stored_about_once(project):
    project.apply(
        """
        workflow: chat
        steps:
          - repeat:
              - {wait_for: message, save_as: said}
              - call: app:answer
                with: {messages: "{{ state.chat.messages + [state.said] }}", turn: "{{ iteration }}"}
                save_as: chat
            until: iteration == 19
        """,
        """
        def answer(messages, turn):
            return {"turn": turn, "messages": [*messages, {"text": messages[-1]["text"][::-1]}]}
        """,
    )
    q, expected = project.q, []
    run = q.dispatch("chat", {"chat": {"messages": []}})
    for turn in range(20):
        said = random.Random(turn).randbytes(5000).hex()
        q.send(run, "message", {"text": said})
        project.drain()  # a new worker each time, with nothing in its memory
        expected += [{"text": said}, {"text": said[::-1]}]
    assert q.status(run).state["chat"] == {"turn": 19, "messages": expected}
    assert stored_bytes(project) < 2 * len(encode(expected))
    tasks = q.trace(run).tasks
    assert [task.input["messages"] for task in tasks] == [expected[: 2 * n + 1] for n in range(20)]
    assert [task.output["messages"] for task in tasks] == [expected[: 2 * n + 2] for n in range(20)]


@pytest.mark.parametrize(
    "step",
    [
        """set: {items: "{{ state.items + ['item ' ~ iteration] }}"}""",
        """append: {items: "item {{ iteration }}"}""",
        "call: app:add",
    ],
)
def test_twice_the_passes_take_twice_the_bytes(project, step):
    project.apply(
        f"{{workflow: w, steps: [{{repeat: [{step}], until: iteration + 1 == state.passes}}]}}",
        "def add(items, iteration): return {'items': [*items, f'item {iteration}']}",
    )
    sizes, first = [0], list(range(1000))
    for passes in (100, 200):
        run = project.finish("w", {"items": first, "passes": passes})
        assert run.state["items"] == [*first, *(f"item {n}" for n in range(passes))]
        sizes.append(stored_bytes(project) - sum(sizes))
    assert sizes[2] < 2.05 * sizes[1] < 2.05 * 100 * 800


def test_a_list_is_read_only_by_what_needs_it(project, monkeypatch):
    project.apply(
        """
        machine: m
        states:
          open: {on: {add: {to: noting, steps: [append: {log: "{{ event_payload.n }}"}]}, sum: done}}
          noting: {action: app:note, on_done: open}
          done: {action: app:total}
        """,
        "def note(n): return {'noted': n}\ndef total(log): return {'total': sum(log)}",
    )
    q, reads, read = project.q, [], Reader.read_pieces
    run = q.dispatch("m", {"log": list(range(50_000))})
    monkeypatch.setattr(Reader, "read_pieces", lambda *it: reads.append(it) or read(*it))
    for n in (1, 20, 300):
        q.send(run, "add", {"n": n})
        project.drain()
    assert reads == []
    q.send(run, "sum")
    project.drain()
    assert (q.status(run).state["total"], q.status(run).state["noted"]) == (1249975321, 300)


def test_branches_append_to_their_own_versions_of_a_large_list(project):
    project.apply(
        """
        workflow: w
        steps:
          - for_each: [a, b]
            steps: [append: {log: "{{ item }}"}, set: {end: "{{ state.log[-2:] }}"}]
            save_as: ends
          - parallel: [append: {log: c}]
        """
    )
    state = project.finish("w", {"log": list(range(1000))}).state
    assert state["ends"] == [{"end": [999, "a"]}, {"end": [999, "b"]}]
    assert state["log"] == [*range(1000), "c"]


def test_a_loop_keeps_its_outputs_only_if_they_are_read(local_project):
    loop = "repeat: [set: {text: \"{{ 'x' * 1000 ~ iteration }}\"}], until: iteration == 20"
    waits = loop.replace("]", ", {if: iteration == 20, wait_for: go}]", 1)
    local_project.apply(
        f"{{workflow: read, steps: [{{{waits}, save_as: all}}]}}\n---\n"
        f"{{workflow: unread, steps: [{{{waits}}}]}}"
    )
    q = local_project.q
    runs = q.dispatch("read"), q.dispatch("unread")
    parts = q.database.read(lambda tx: [len(list(Reader(tx).scan_parts(id, ""))) for id in runs])
    assert (parts[0] > 3, parts[1]) == (True, 0)
    q.send(runs[0], "go", {"end": 1})
    assert q.status(runs[0]).state["all"][19:] == [{"text": "x" * 1000 + "19"}, {"end": 1}]


def test_a_fan_out_keeps_its_outputs_only_if_they_are_read(local_project):
    steps = "[set: {text: \"{{ 'x' * 5000 }}\"}, {if: index == 3, wait_for: go}]"
    local_project.apply(f"{{workflow: w, steps: [{{for_each: [0, 1, 2, 3], steps: {steps}}}]}}")
    q = local_project.q
    run = q.dispatch("w")
    keys = q.database.read(lambda tx: Reader(tx).list_parts(run, ""))
    assert (keys, q.status(run).waiting_for[0].done) == (["strand:main/2#3"], 3)


def test_the_limit_on_the_state_counts_a_large_list_exactly(local_project):
    items = list(range(2000))
    limit = len(encode({"log": [*items, 1, 1, 1]}))
    local_project.apply(
        f"{{workflow: w, limits: {{max_state_bytes: {limit}}}, steps: [repeat: [append: {{log: 1}}]]}}"
    )
    run = local_project.finish("w", {"log": items})
    assert (run.error.type, run.state) == ("LimitExceeded", {"log": [*items, 1, 1, 1]})


@pytest.mark.parametrize("size", [1, 3000])
def test_data_that_looks_like_a_reference_stays_data(project, size):
    project.apply(
        "{workflow: w, steps: [{call: app:echo, save_as: back}, {set: {again: '{{ state.it }}'}}]}",
        "def echo(it): return it",
    )
    it = {"$stored": "0" * 32, "size": 5000, "more": [{"$stored": {"a": "y" * size}}]}
    q, run = project.q, project.finish("w", {"it": it, "$stored": "x"})
    expected = {"it": it, "$stored": "x", "back": it, "again": it}
    copy = q.import_run(q.export(run.id))
    assert run.state == q.state_at(copy, run.last_entry) == q.rewind(copy, 3).state == expected
    assert q.timeline(copy)[2].output == it


def test_an_outage_while_a_handlers_state_is_read_costs_no_attempt(local_project, monkeypatch):
    local_project.apply(
        "{workflow: w, steps: [{call: app:f, max_attempts: 1, with: {n: '{{ state.big | length }}'}}]}",
        "def f(n, ctx): return {'seen': [n, ctx.attempt]}",
    )
    outages, peek = [DatabaseError("gone")] * 2, Database.peek

    def failing(self, work):
        if outages and "LateReader" in work.__qualname__:
            raise outages.pop()
        return peek(self, work)

    monkeypatch.setattr(Database, "peek", failing)
    assert local_project.finish("w", {"big": "x" * 100_000}).state["seen"] == [100_000, 1]
    assert outages == []


def test_purge_spares_runs_that_are_named_only_in_a_large_value(project):
    project.apply(
        "{workflow: job, steps: [set: {a: 1}]}\n---\n"
        "{workflow: w, steps: [wait_for: go, {wait_for_runs: state.ids, save_as: all}]}"
    )
    q = project.q
    ids = q.dispatch_many("job", [{"n": n} for n in range(81)])
    run = q.dispatch("w", {"ids": ids[1:]})
    assert (q.purge(0).purged, q.send(run, "go").outcome) == (1, "applied")
    project.drain()
    assert [each["n"] for each in q.status(run).state["all"]] == list(range(1, 81))
