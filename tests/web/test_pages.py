import re
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety.web import create_app
from queuety.web.diagram.layout import Box, TooLarge, lay_out

MARKUP = '"><img src=x>{{ 7 * 7 }}'


def nodes_in(page):
    found = re.findall(r'class="node \S+ (\w+)" data-node="([^"]*)"', page)
    return {node: status for status, node in found}


def test_run_data_stays_text_on_every_page(site, http):
    states = f"{{'{MARKUP}': {{on: {{'{MARKUP}': end}}}}, end: {{terminal: failed}}}}"
    odd = f"{{machine: odd, description: '{MARKUP}', states: {states}}}".replace("{{ 7 * 7 }}", "")
    site.q.apply(site.write(odd, file="odd.yaml"))
    payload = {"name": MARKUP, "reason": MARKUP, MARKUP: 1}
    runs = [site.q.dispatch(name, payload, key=MARKUP) for name in ("greet", "gather", "odd")]
    site.q.pause_queue(MARKUP)
    site.drain()
    paths = ["/", "/runs", "/definitions", "/definitions/odd", f"/runs?name={MARKUP}"]
    paths += [f"/runs?find={MARKUP}", *(f"/runs/{run}" for run in runs)]
    paths += [f"/runs/{run}?entry={entry.id}" for run in runs for entry in site.q.timeline(run)]
    for path in paths:
        page = http.get(path, headers={"Accept": "text/html"}).text
        assert "&lt;img src=x&gt;" in page, path
        assert "<img src=x" not in page, path


def test_the_diagram_shows_the_path_and_the_position(site, http):
    run = site.finish("gather").id
    assert sorted(nodes_in(http.get(f"/runs/{run}").text).values()) == sorted(
        ["completed"] * 2 + ["failed", "stopped"] + ["unreached"] * 3
    )
    machine = http.get(f"/runs/{site.q.dispatch('review')}").text
    assert {"open": "waiting", "done": "unreached"}.items() <= nodes_in(machine).items()
    assert machine.count('class="edge taken"') == 1


TANGLE = """
workflow: tangle
steps:
  - {call: "app:say", with: {word: a}, compensate: [{call: "app:fragile", max_attempts: 1}]}
  - {if: "false", set: {never: 1}}
  - switch: [{if: "false", set: {case: 1}}, {set: {case: 2}}]
  - {need: any, parallel: [{delay: 1h}, {fail: lost}, {workflow: greet, with: {name: x}}]}
  - for_each: "[[1], [2, -3]]"
    as: row
    steps:
      - parallel:
          - {for_each: row, steps: [{call: "app:halve", max_attempts: 1}]}
          - {unset: [case]}
finally: [{start: review}]
"""


def test_every_entry_of_a_tangled_run_has_a_page(site, http):
    site.q.apply(site.write(TANGLE, file="tangle.yaml"))
    run = site.finish("tangle")
    assert (run.status, run.compensation) == ("failed", "failed")
    assert "-3 is negative" in http.get(f"/runs/{run.id}").text
    site.q.rewind(run.id, run.last_entry // 2)
    for entry in site.q.timeline(run.id):
        assert f"<dd>{entry.id}, at" in http.get(f"/runs/{run.id}?entry={entry.id}").text


def test_a_live_page_is_told_when_nothing_is_new(site, http):
    run = site.q.dispatch("review")
    seen = re.search(r'data-seen="(\d+)"', http.get(f"/runs/{run}").text)[1]
    assert http.get(f"/runs/{run}?seen={seen}").status_code == 204
    site.q.send(run, "cancel")
    again = http.get(f"/runs/{run}?seen={seen}&entry=1").text
    assert ("event taken" in again, 'id="detail"' in again) == (True, False)


def test_a_long_timeline_is_paged_with_no_gaps(site, http):
    loop = "{workflow: loop, steps: [{repeat: [{set: {a: 1}}], until: iteration == 250}]}"
    site.q.apply(site.write(loop, file="loop.yaml"))
    run, query, seen = site.finish("loop"), [None, ""], []
    while query:
        page = http.get(f"/runs/{run.id}{query[1]}").text
        seen = [int(id) for id in re.findall(r'id="entry-(\d+)"', page)] + seen
        query = re.search(r'href="([^"]+)" data-pick>Earlier', page)
    assert seen == list(range(1, run.last_entry + 1))


def test_a_form_gives_a_payload_of_the_schema_s_types(site, http):
    run = site.q.dispatch("review")
    fields = {"by": "007", "score": "007", "level": "2", "urgent": "", "tags": '["a"]'}
    form = {f"payload.{key}": text for key, text in fields.items()} | {"event": "approve"}
    refused = http.post(f"/runs/{run}/send", data=form | {"payload.score": "many"})
    assert "score must be a number" in refused.text
    assert http.post(f"/runs/{run}/send", data=form | {"payload": '{"x": 1}'}).status_code == 303
    verdict = {"by": "007", "score": 7, "level": 2, "tags": ["a"], "x": 1}
    assert site.q.status(run).state == {"verdict": verdict}


def test_older_runs_are_a_link_away(site, http):
    ids = site.q.dispatch_many("review", [{}] * 51)
    older = re.search(r'rel="next" href="([^"]+)"', http.get("/runs").text)[1]
    assert re.findall(r'href="/runs/([^"]+)"', http.get(f"/runs{older}").text) == ids[:1]


@pytest.mark.parametrize("example", ["build_graph", "nightly_etl", "order_saga", "research_agent"])
def test_the_examples_have_pages(local_project, serve, example, monkeypatch):
    folder = Path(__file__).parents[2] / "examples" / example
    monkeypatch.syspath_prepend(folder)
    http = serve(create_app(local_project.q))
    for applied in local_project.q.apply(folder / "definitions"):
        page = http.get(f"/definitions/{applied.name}")
        assert page.status_code == 200
        assert bool(nodes_in(page.text)) == (applied.kind != "resources")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=20))
def test_no_two_boxes_of_a_diagram_overlap(pairs):
    nodes = [Box(40 + 10 * number, 30) for number in range(8)]
    links = [(nodes[a], nodes[b], Box(50, 16)) for a, b in pairs if a != b]
    routes, width, height = lay_out(nodes, links)
    assert [(route[0], route[-1], route[1]) for route in routes] == links
    boxes = nodes + [label for *_, label in links]
    assert all(0 < box.x < width and 0 < box.y < height for box in boxes)
    for a, b in combinations(boxes, 2):
        apart = abs(a.x - b.x) * 2 >= a.width + b.width, abs(a.y - b.y) * 2 >= a.height + b.height
        assert any(apart)


def test_a_diagram_that_nobody_could_read_is_not_laid_out():
    nodes = [Box(40, 30) for _ in range(300)]
    links = [(a, b, Box()) for at, a in enumerate(nodes[:-1]) for b in (nodes[at + 1], nodes[-1])]
    with pytest.raises(TooLarge):
        lay_out(nodes, links)


def test_the_debugger_shows_what_a_step_appended(site, http):
    site.write("{workflow: a, steps: [append: {xs: needle}]}", file="a.yaml")
    site.q.apply(site.folder / "definitions")
    page = http.get(f"/runs/{site.finish('a').id}?entry=2").text
    assert "needle" in page.partition("<summary>Appended</summary>")[2].partition("</details>")[0]
