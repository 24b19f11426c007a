import pytest

from queuety import NotFound
from queuety.client.debugging import ITEMS_SHOWN, Change, Debugger
from queuety.turn import loading


def entry_of(q, run, kind, step=None):
    return next(e.id for e in q.timeline(run) if e.kind == kind and step in (None, e.get("step")))


def test_a_moment_has_all_of_a_step(any_site):
    q, run = any_site.q, any_site.finish("greet", {"name": "x", "greeting": 1}).id
    moment = Debugger(q.database).moment(run, entry_of(q, run, "step_started"))
    assert moment.task.input == {"name": "x"}
    assert moment.outcome["output"] == {"greeting": "Hello x"}
    assert moment.changes == [Change("greeting", "changed", 1, "Hello x")]
    assert [line.message for line in moment.logs] == ["greeting x"]
    assert [chunk.chunk for chunk in moment.chunks] == ["x"]
    assert len(moment.artifacts) == 2
    with pytest.raises(NotFound):
        Debugger(q.database).moment(run, 99)


def test_a_failure_leads_to_its_traceback_until_it_is_mended(site):
    debugger, run = Debugger(site.q.database), site.finish("gather").id
    failure = debugger.moment(run, debugger.view(run).failure)
    assert "raise ConnectionError" in failure.entry["error"]["traceback"]
    site.mark("mended")
    site.q.retry(run)
    site.drain()
    view = debugger.view(run)
    assert view.failure is None
    assert {status for counts in view.counts.values() for status in counts} == {"completed"}


def test_a_fan_out_is_counted_with_its_failures_first(any_site):
    numbers = [-n if n in (150, 290) else n for n in range(600)]
    debugger, run = (
        Debugger(any_site.q.database),
        any_site.finish("spread", {"numbers": numbers}).id,
    )
    view = debugger.view(run)
    (fan_out,) = view.fan_outs
    assert fan_out.counts == {"recovered": 2, "completed": 598}
    assert {item.index for item in fan_out.items[:2]} == {150, 290}
    assert len({line.execution.item for line in view.lines if line.execution}) == ITEMS_SHOWN + 1

    pacing = entry_of(any_site.q, run, "timer_fired")
    assert pacing not in [line.id for line in view.lines]
    assert debugger.moment(run, pacing).entry["kind"] == "timer_fired"

    last = debugger.view(run, skip_items=599).fan_outs[0].items[0]
    assert last.entry in [line.id for line in debugger.view(run, last.entry).lines]
    moment = debugger.moment(run, last.entry)
    assert (moment.task.input, moment.state["seen"]) == ({"item": last.index}, last.index)


def test_every_entry_of_a_rewound_run_agrees_with_state_at(site):
    q, debugger, run = site.q, Debugger(site.q.database), site.finish("talk").id
    for payload in ({"way": 1}, {"way": 2}):
        q.send(run, "go", payload)
        site.drain()
        debugger.view(run)
        q.rewind(run, entry_of(q, run, "step_started", "wait_for"))
    view = debugger.view(run)
    assert view.counts == Debugger(q.database).view(run).counts
    assert [line.undone for line in view.lines if line.kind == "event_received"] == [True, True]
    for line in view.lines:
        moment = debugger.moment(run, line.id)
        assert moment.state == q.state_at(run, moment.outcome["id"])


def test_a_second_look_decodes_only_what_is_new(site, monkeypatch):
    debugger, run = Debugger(site.q.database), site.finish("spread", {"numbers": [1] * 50}).id
    decoded = []
    monkeypatch.setattr(
        loading, "split_page", lambda page, split=loading.split_page: note(split(page))
    )

    def note(entries):
        decoded.extend(entries)
        return entries

    for _ in range(3):
        debugger.view(run)
    assert len(decoded) == debugger.summary(run).last_entry
