import pytest

from queuety import NotFound
from queuety.client.debugging import ITEMS_SHOWN, Debugger
from queuety.client.entry_details import Change
from queuety.history.cache import Histories
from queuety.history.fold import Fold


def entry_of(q, run, kind, step=None):
    return next(e.id for e in q.timeline(run) if e.kind == kind and step in (None, e.get("step")))


def test_the_start_of_a_step_shows_all_of_it(any_site):
    q, run = any_site.q, any_site.finish("greet", {"name": "x", "greeting": 1}).id
    details = Debugger(q.histories).details(run, entry_of(q, run, "step_started"))
    assert details.task.input == {"name": "x"}
    assert details.outcome["output"] == {"greeting": "Hello x"}
    assert details.changes == [Change("greeting", "changed", 1, "Hello x")]
    assert [line.message for line in details.logs] == ["greeting x"]
    assert [chunk.chunk for chunk in details.chunks] == ["x"]
    assert len(details.artifacts) == 2
    with pytest.raises(NotFound):
        Debugger(q.histories).details(run, 99)


def test_a_failure_leads_to_its_traceback_until_it_is_mended(site):
    debugger, run = Debugger(site.q.histories), site.finish("gather").id
    failure = debugger.details(run, debugger.view(run).failure)
    assert "raise ConnectionError" in failure.fields["error"]["traceback"]
    site.mark("mended")
    site.q.retry(run)
    site.drain()
    view = debugger.view(run)
    assert view.failure is None
    assert {status for counts in view.counts.values() for status in counts} == {"completed"}


def test_a_fan_out_is_counted_with_its_failures_first(any_site):
    numbers = [-n if n in (150, 290) else n for n in range(600)]
    debugger, run = (
        Debugger(any_site.q.histories),
        any_site.finish("spread", {"numbers": numbers}).id,
    )
    view = debugger.view(run)
    (fan_out,) = view.fan_outs
    assert fan_out.counts == {"recovered": 2, "completed": 598}
    assert {item.index for item in fan_out.items[:2]} == {150, 290}
    assert (
        len({line.execution.item for line in view.page.entries if line.execution})
        == ITEMS_SHOWN + 1
    )

    pacing = entry_of(any_site.q, run, "timer_fired")
    assert pacing not in [line.id for line in view.page.entries]
    assert debugger.details(run, pacing).fields["kind"] == "timer_fired"

    last = debugger.view(run, skip_items=599).fan_outs[0].items[0]
    assert last.entry in [line.id for line in debugger.view(run, last.entry).page.entries]
    details = debugger.details(run, last.entry)
    assert (details.task.input, details.state["seen"]) == ({"item": last.index}, last.index)


def test_every_entry_of_a_rewound_run_agrees_with_state_at(site):
    q, debugger, run = site.q, Debugger(site.q.histories), site.finish("talk").id
    for payload in ({"way": 1}, {"way": 2}):
        q.send(run, "go", payload)
        site.drain()
        debugger.view(run)
        q.rewind(run, entry_of(q, run, "step_started", "wait_for"))
    view = debugger.view(run)
    assert view.counts == Debugger(Histories(q.database)).view(run).counts
    assert [line.is_undone for line in view.page.entries if line.kind == "event_received"] == [
        True,
        True,
    ]
    for line in view.page.entries:
        details = debugger.details(run, line.id)
        assert details.state == q.state_at(run, details.outcome["id"])


def test_a_second_look_folds_only_what_is_new(site, monkeypatch):
    debugger, run = Debugger(site.q.histories), site.finish("talk").id
    folded, apply = [], Fold.apply
    monkeypatch.setattr(Fold, "apply", lambda fold, it: (folded.append(it.id), apply(fold, it)))
    debugger.view(run)
    site.q.send(run, "go")
    site.drain()
    for _ in range(2):
        debugger.view(run)
    assert folded == list(range(1, debugger.summary(run).last_entry + 1))
