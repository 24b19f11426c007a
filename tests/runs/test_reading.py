"""Timelines, traces and exports, in pages and as streams."""

import asyncio
import io
import json
import sqlite3
import tracemalloc
from contextlib import closing

import msgspec
import pytest

from queuety import InvalidInput, NotFound
from queuety.client import json_streams, tracing
from queuety.client.exports import export
from queuety.client.json_streams import ObjectReader, StreamedObject, json_chunks
from queuety.definitions.expressions import Expression
from queuety.history import cache

TALK = """
machine: talk
states:
  listening: {on: {said: {to: answering, save_as: said}}}
  answering:
    action:
      - {call: app:answer, with: {words: "{{ state.said.words | upper }}"}, save_as: answer}
      - append: {answers: "{{ state.answer }}"}
    on_done: listening
---
workflow: spread
steps:
  - for_each: state.numbers
    steps:
      - call: app:scale
        with: {sorted: "{{ state.rows | sort }}", unit: "{{ state.unit.name }}", by: 3}
        max_attempts: 1
        catch: []
---
workflow: grow
steps:
  - repeat: [call: app:grow]
    until: iteration == 299
    max_iterations: 300
"""
HANDLERS = """
def answer(words, ctx):
    logging.warning("heard %s", words)
    ctx.emit(words)
    ctx.put_artifact("last", words)
    return words + "!"

def scale(item, rows, sorted, unit, by):
    if item == 13:
        raise ValueError("unlucky")
    return item * by

def grow(iteration, items=()):
    return {"items": [*items, f"{iteration:01000}"]}
"""


@pytest.fixture
def app(project):
    project.apply(TALK, HANDLERS)
    return project


@pytest.fixture
def local_app(local_project):
    local_project.apply(TALK, HANDLERS)
    return local_project


def talk(app, *sentences):
    run = app.q.dispatch("talk")
    for words in sentences:
        app.q.send(run, "said", {"words": words})
        app.drain()
    return run


def spread(app, numbers, rows):
    return app.finish("spread", {"numbers": numbers, "rows": rows, "unit": {"name": "kg"}}).id


@pytest.mark.parametrize("size", [1, 4])
def test_the_pages_of_a_timeline_make_the_whole(app, size):
    whole = app.q.timeline(run := talk(app, "a", "b"))
    pages = [app.q.timeline(run, after=at, limit=size) for at in range(0, len(whole), size)]
    assert [entry for page in pages for entry in page] == whole
    assert len(pages[0]) == size
    assert app.q.timeline(run, after=len(whole)) == []
    completed = next(entry for entry in whole if entry.kind == "step_completed")
    assert app.q.timeline(run, after=completed.id - 1, limit=1)[0].step == "answer"
    with pytest.raises(InvalidInput, match="at least 1"):
        app.q.timeline(run, limit=0)


def test_a_timeline_can_be_iterated_with_await(local_app):
    async def collect():
        return [entry.id async for entry in local_app.q.aio.iter_timeline(run, after=2, limit=3)]

    run = talk(local_app, "a")
    assert asyncio.run(collect()) == [3, 4, 5]


@pytest.mark.parametrize("size", [1, 5])
def test_the_pages_of_a_trace_make_the_whole(app, size):
    whole = app.q.trace(run := talk(app, "a", "b", "c"))
    starts = range(0, whole.run.last_entry, size)
    pages = [app.q.trace(run, after=at, limit=size) for at in starts]
    for field in ("events", "tasks", "logs", "artifacts", "chunks"):
        assert [each for page in pages for each in page[field]] == whole[field] != []
    visits = {}
    for visit in (each for page in pages for each in page.groups):
        visits.setdefault(visit.id, msgspec.structs.replace(visit, steps=[])).steps += visit.steps
    assert list(visits.values()) == whole.groups
    assert [task.input for task in whole.tasks] == [{"words": each} for each in "ABC"]


def test_a_page_follows_a_run_that_has_moved_on_and_been_rewound(local_app):
    q, run = local_app.q, talk(local_app, "a")
    (first,) = q.trace(run, limit=100).tasks
    first.state_before["said"]["words"] = "changed by the caller"
    assert q.trace(run, limit=100).tasks[0].state_before == {"said": {"words": "a"}}
    q.rewind(run, 2)
    q.send(run, "said", {"words": "b"})
    local_app.drain()
    assert [task.output for task in q.trace(run, limit=100).tasks] == ["B!"]


def test_a_history_that_another_thread_holds_is_not_waited_for_long(local_app, monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE", 0)
    q, run = local_app.q, talk(local_app, "a")
    with tracing.open_trace(q.histories, run):
        assert q.trace(run, limit=100).tasks[0].output == "A!"


def test_an_append_shows_in_the_trace_and_in_every_state(local_app):
    words = [f"w{number}" * 400 for number in range(40)]
    q, run = local_app.q, talk(local_app, *words)
    answers = [f"{each.upper()}!" for each in words]
    appends = [entry for entry in q.timeline(run) if "appended" in entry]
    for count in (1, 2, 33, 40):
        assert q.state_at(run, appends[count - 1].id)["answers"] == answers[:count]
    trace = q.trace(run)
    steps = [step for visit in trace.groups for step in visit.steps if step.kind == "append"]
    assert [step.appended for step in steps] == [{"answers": each} for each in answers]
    before = [task.state_before.get("answers", []) for task in trace.tasks]
    assert before == [answers[:count] for count in range(40)]


def test_a_branch_and_an_item_append_to_the_list_as_they_see_it(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - append: {seen: root}
          - for_each: [a, b]
            steps: [append: {seen: "{{ item }}"}, call: app:look]
          - parallel: [steps: [append: {seen: branch}], set: {n: 1}]
          - call: app:look
        """,
        "def look(seen): return seen",
    )
    tasks = local_project.q.trace(local_project.finish("w").id).tasks
    expected = [["root", "a"], ["root", "b"], ["root", "branch"]]
    assert [task.input["seen"] for task in tasks] == [task.output for task in tasks] == expected


def test_data_that_looks_like_a_stored_value_is_shown_as_it_is(local_project):
    local_project.apply("{workflow: w, steps: [call: app:echo]}", "def echo(x): return {'y': x}")
    odd = {"$stored": "abc", "size": 3, "more": [{"$stored": {"a": 1}}]}
    q, run = local_project.q, local_project.finish("w", {"x": odd, "$stored": "x"})
    assert q.state_at(run.id, run.last_entry) == {"x": odd, "$stored": "x", "y": odd}
    assert q.trace(run.id).tasks[0].input == {"x": odd}
    assert q.timeline(run.id)[2].output == {"y": odd}


def test_a_trace_evaluates_no_expression(local_app, monkeypatch):
    run = spread(local_app, [5], [2, 1])
    monkeypatch.setattr(Expression, "evaluate", lambda *_: "what a changed filter gives")
    (task,) = local_app.q.trace(run).tasks
    assert task.input == {"sorted": [1, 2], "unit": "kg", "by": 3, "item": 5, "rows": [2, 1]}


def test_an_argument_that_all_items_share_is_stored_once(local_app):
    def stored_bytes(items):
        return len(json.dumps(local_app.q.export(spread(local_app, [1] * items, rows))))

    rows = list(range(20_000, 0, -1))
    assert stored_bytes(40) - stored_bytes(20) < len(json.dumps(rows))


def test_a_trace_says_what_its_budget_left_out(local_app, monkeypatch):
    monkeypatch.setattr(tracing, "STATE_BUDGET", 100)
    rows = list(range(1000))
    first, second, failed = local_app.q.trace(run := spread(local_app, [1, 2, 13], rows)).tasks
    for whole in (first, failed):
        assert (whole.omitted, whole.input["rows"], whole.state_before["rows"]) == ([], rows, rows)
    assert second.omitted == ["state_before", "state_after", "input.rows", "input.sorted"]
    assert (second.input, second.state_before) == ({"unit": "kg", "by": 3, "item": 2}, None)
    (alone,) = local_app.q.trace(run, after=second.id - 1, limit=1).tasks
    assert (alone.omitted, alone.input["sorted"]) == ([], rows)


def test_reading_a_growing_list_holds_only_a_few_versions_of_it(local_app):
    q, run = local_app.q, local_app.finish("grow")
    readers = {
        "timeline": lambda: sum(len(str(entry)) for entry in q.iter_timeline(run.id)),
        "trace": lambda: sum(map(len, tracing.trace_json(q.histories, run.id, 0, None))),
    }
    for name, read in readers.items():
        tracemalloc.start()
        try:
            size, (_, peak) = read(), tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < 15_000_000 < 45_000_000 < size, name


def test_an_export_goes_through_a_file_with_its_keys_in_any_order(app, tmp_path):
    q, run = app.q, talk(app, "a" * 3000, "b")
    q.export_to(run, path := tmp_path / "run.json")
    exported = json.loads(path.read_bytes())
    assert exported == q.export(run)
    backwards = json.dumps(dict(reversed(exported.items())), indent=1).encode("utf-8-sig")
    for copy in map(q.import_run, (path, str(path), io.BytesIO(backwards))):
        assert q.status(copy).state["answers"] == ["A" * 3000 + "!", "B!"]
        assert [line.message for line in q.logs(copy)] == [line.message for line in q.logs(run)]
        assert q.artifacts(copy, "last") == "B"
    with pytest.raises(NotFound):
        q.export_to("talk:nobody", path)
    assert json.loads(path.read_bytes()) == exported


def test_an_export_is_of_one_moment_though_the_run_goes_on(local_app):
    q, run = local_app.q, talk(local_app, "a")
    begun = export(q.database, run)
    q.send(run, "said", {"words": "b"})
    local_app.drain()
    copy = q.import_run(io.BytesIO(b"".join(json_chunks(begun))))
    assert q.status(copy).state["answers"] == ["A!"]
    assert [line.message for line in q.logs(copy)] == ["heard A"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "was expected at character"),
        (lambda text: text + b"{}", "the end was expected"),
        (lambda text: text.replace(b'"format":2', b'"format":2,"format":2'), "repeats the key"),
        (lambda text: text.replace(b'"id":2,', b'"id":NaN,'), "holds NaN"),
        (lambda text: text.decode().encode("utf-16"), "utf-8"),
        (lambda text: b"", "'{' was expected at character 1, and there is the end"),
    ],
)
def test_a_damaged_file_is_refused(local_app, damage, message):
    local_app.q.export_to(talk(local_app, "a"), file := io.BytesIO())
    with pytest.raises(InvalidInput, match=message):
        local_app.q.import_run(io.BytesIO(damage(file.getvalue())))
    assert len(local_app.q.list_runs()) == 1


SAMPLE = {"a": [1e-5, -12.5, "é😀\\\n", True, None, {"b": []}, 10**20], "none": [], "c": {"d": 1}}


@pytest.mark.parametrize("indent", [0, 2])
def test_streamed_json_is_the_same_text_as_whole_json(indent):
    inner = StreamedObject(SAMPLE, a=iter(SAMPLE["a"]), none=iter(()))
    whole = msgspec.json.encode([SAMPLE, 1])
    expected = msgspec.json.format(whole, indent=indent) if indent else whole
    assert b"".join(json_chunks(iter([inner, 1]), indent)) == expected


@pytest.mark.parametrize("size", [1, 2, 3, 7])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_is_read_wherever_its_chunks_end(monkeypatch, size, ensure_ascii):
    monkeypatch.setattr(json_streams, "_CHUNK_BYTES", size)
    file = io.BytesIO(json.dumps(SAMPLE, ensure_ascii=ensure_ascii).encode())
    members = ObjectReader(file).members()
    assert {key: value if key == "c" else list(value) for key, value in members} == SAMPLE


def test_an_entry_of_format_0001_shows_the_arguments_that_it_did_not_record(local_project):
    local_project.apply(
        "{workflow: w, steps: [{call: app:echo, with: {n: '{{ state.n + 1 }}'}}]}",
        "def echo(n): return {'odd': 'ODD'}",
    )
    run, odd = local_project.finish("w", {"n": 4}).id, {"$stored": "no reference"}
    with closing(sqlite3.connect(local_project.db)) as db, db:
        for last, text in db.execute("SELECT last_entry, entries FROM queuety_timeline").fetchall():
            old = text.replace('"input":{"n":5},', "").replace('"ODD"', json.dumps(odd))
            old = old.replace("attempt_succeeded", "step_completed")
            change = "UPDATE queuety_timeline SET entries = ?, restore_points = NULL"
            db.execute(f"{change} WHERE last_entry = ?", (old, last))
    assert "input" not in local_project.q.timeline(run)[2]
    (task,) = local_project.q.trace(run).tasks
    assert (task.input, task.state_after) == ({"n": 5}, {"n": 4, "odd": odd})
