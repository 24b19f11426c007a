import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from queuety.web import create_app
from tests.support.project import eventually


def start(http, name, **fields):
    response = http.post("/api/runs", json={"name": name, **fields})
    assert response.status_code == 201, response.text
    return response.json()["id"]


def test_a_run_is_dispatched_and_looked_into(any_site, serve):
    http = serve(create_app(any_site.q))
    created = http.post("/api/runs", json={"name": "greet", "payload": {"name": "Zoë"}})
    url = created.headers["location"]
    any_site.drain()

    assert http.get(url).json()["state"] == {"name": "Zoë", "greeting": "Hello Zoë"}
    assert http.get(f"{url}/timeline").json() == any_site.q.timeline(created.json()["id"])
    assert http.get(f"{url}/state-at/1").json() == {"name": "Zoë"}
    assert http.get(f"{url}/trace").json()["tasks"][0]["input"] == {"name": "Zoë"}
    assert [line["message"] for line in http.get(f"{url}/logs").json()] == ["greeting Zoë"]
    copy = any_site.q.import_run(http.get(f"{url}/export").json())
    assert any_site.q.status(copy).status == "completed"


def test_artifacts_are_downloads(site, http):
    url = f"/api/runs/{site.finish('greet', {'name': 'x'}).id}/artifacts"
    assert [each["key"] for each in http.get(url).json()] == ["logs", "pages/hello.html"]
    assert http.get(f"{url}/logs").content == b"\x00\xff"
    page = http.get(f"{url}/pages/hello.html")
    assert page.text == "<p>x</p>"
    assert page.headers["content-type"].startswith("text/plain")
    assert page.headers["content-disposition"] == "attachment; filename*=UTF-8''hello.html"


def test_the_idempotency_key_names_a_run_and_an_event(http):
    keyed = {"Idempotency-Key": "zürich".encode()}
    first = http.post("/api/definitions/review/runs", json={"n": 1}, headers=keyed).json()
    assert (first["state"], first["idempotency_key"]) == ({"n": 1}, "zürich")
    assert start(http, "review", key="zürich") == first["id"]
    clash = http.post("/api/runs", json={"name": "review", "key": "bern"}, headers=keyed)
    assert clash.status_code == 409

    url = "/api/runs/review:zürich"
    assert http.post(f"{url}/events/cancel", headers=keyed).json()["outcome"] == "applied"
    again = http.post(f"{url}/send", json={"event": "cancel"}, headers=keyed)
    assert again.json()["outcome"] == "duplicate"
    assert http.get(url).json()["status"] == "waiting"


@pytest.mark.parametrize(
    ("key", "written"),
    [("acme/42", "acme/42"), ("a/logs", "a%2Flogs"), ("5%2F\n?", "5%252F%0A%3F"), ("a:b", "a:b")],
)
def test_a_key_may_hold_any_text(http, key, written):
    id = start(http, "review", key=key)
    assert http.get(f"/api/runs/review:{written}").json()["id"] == id
    sent = http.post(f"/api/runs/review:{written}/events/approve", json={"by": "ops"})
    assert sent.json() == {"outcome": "applied", "current_state": "done", "run_id": id}


def test_a_refused_event_tells_what_is_valid(http):
    url = f"/api/runs/{start(http, 'review')}/send"
    refused = http.post(url, json={"event": "cancel", "expect_state": "done"})
    assert refused.status_code == 409
    error = refused.json()["error"]
    assert (error["current_state"], error["available_events"]) == ("open", ["approve", "cancel"])
    assert http.post(url, json={"event": "approve", "payload": {"by": 1}}).status_code == 422


def test_the_verbs_steer_a_run(site, http):
    url = f"/api/runs/{site.finish('gather').id}"
    assert http.post(f"{url}/pause").status_code == 409
    steps = {"retry": "running", "pause": "paused", "resume": "running", "cancel": "cancelled"}
    for verb, status in steps.items():
        assert http.post(f"{url}/{verb}").json()["status"] == status
    fork = http.post(f"{url}/fork", json={"entry": 1})
    assert (fork.status_code, fork.json()["status"]) == (201, "running")
    assert not url.endswith(fork.json()["id"])
    assert http.post(f"{url}/rewind", json={"entry": 1}).json()["status"] == "running"


def test_runs_are_filtered_and_paged(http):
    ids = [start(http, "review") for _ in range(3)]
    start(http, "talk", delay="1h", priority="high")
    first = http.get("/api/runs", params={"name": "review", "limit": 2})
    second = http.get(first.links["next"]["url"])
    assert [run["id"] for run in first.json() + second.json()] == ids[::-1]
    assert not second.links


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("/api/runs", b'{"name": "gret"}', 404, "Did you mean 'greet'?"),
        ("/api/runs", b'{"name": "greet"}', 422, "payload.name is required"),
        ("/api/runs", b'{"name": "review", "version": "1"}', 404, "Its versions: 2"),
        ("/api/runs", b'{"name": "review", "handler": "os:system"}', 422, "`handler`"),
        ("/api/runs", b'{"name": "review", "delay": "soon"}', 422, "not a duration"),
        ("/api/runs", b'{"name": ', 422, "not JSON"),
        ("/api/runs", b'{"name": "\xe9"}', 422, "not UTF-8"),
        ("/api/runs?dealy=1", b"", 422, "no parameter 'dealy'"),
        ("/api/definitions/review/runs", b'{"a": NaN}', 422, "not JSON"),
        pytest.param("/api/runs/x/events/e", b"[" * 100_000, 422, "nested", id="deep"),
        ("/api/runs/nobody/cancel", b"", 404, "There is no run 'nobody'"),
        ("/api/definitions", b"workflow: w", 405, "There is no POST /api/definitions"),
        ("/api/import", b"{}", 404, "There is no POST /api/import"),
    ],
)
def test_bad_requests_are_explained(site, http, path, body, status, says):
    response = http.post(path, content=body)
    assert response.status_code == status
    assert says in response.json()["error"]["message"]
    assert site.q.list_runs() == []


def test_a_body_may_begin_with_a_byte_order_mark(http):
    response = http.post("/api/runs", content=b'\xef\xbb\xbf{"name": "review"}\r\n')
    assert response.status_code == 201


def events_in(lines):
    event = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            event[name] = json.loads(value) if name == "data" else value
        else:
            yield event
            event = {}


def test_chunks_stream_live_and_resume(site, http):
    id = start(http, "talk")
    with site.working(), http.stream("GET", f"/api/runs/{id}/stream") as response:
        events = events_in(response.iter_lines())
        first = next(events)
        site.q.send(id, "go")
        second, end = events
    assert [first["data"]["chunk"], second["data"]["chunk"]] == ["first", "second\nline"]
    assert end == {"event": "end", "data": {"status": "completed"}}
    resumed = http.get(f"/api/runs/{id}/stream", headers={"Last-Event-ID": first["id"]})
    assert list(events_in(resumed.iter_lines())) == [second, end]


def test_queues_and_schedules_pause(http):
    for verb, paused in (("pause", True), ("resume", False)):
        start(http, "talk")
        http.post(f"/api/queues/default/{verb}")
        http.post(f"/api/schedules/greet/{verb}")
        listed = http.get("/api/queues").json() + http.get("/api/schedules").json()
        assert [each["paused"] for each in listed] == [paused, paused]


def test_a_definition_is_read_by_its_name_and_never_from_a_file(site, http, monkeypatch):
    assert "machine: review" in http.get("/api/definitions/review").json()["source"]
    assert http.get("/api/definitions/review/graph").text.startswith("flowchart")
    monkeypatch.chdir(site.write("{workflow: w, steps: [{set: {a: 1}}]}", file="w.yaml").parent)
    assert http.get("/api/definitions/w.yaml/graph").status_code == 404


def test_prometheus_gets_depths_counts_and_durations(site, http):
    site.finish("gather")
    start(http, "talk")
    samples = {
        (sample.name.removeprefix("queuety_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }
    handler = f"{site.module}:fragile"
    assert samples["queue_depth", "default", "ready"] == 1
    assert samples["runs", "failed"] == 1
    assert samples["handler_attempts_total", handler, "failed"] == 2
    assert samples["handler_duration_seconds_count", handler] == 2
    assert samples["handler_duration_seconds_bucket", handler, "3355.4432"] == 2


@pytest.mark.parametrize("prefix", ["/api", ""], ids=["api", "page"])
def test_force_ends_a_run_that_is_cleaning_up(site, http, prefix):
    site.apply("{workflow: tidy, steps: [{wait_for: go}], finally: [{wait_for: swept}]}")
    run = site.q.dispatch("tidy")
    assert "Force cancel" not in http.get(f"/runs/{run}").text
    assert http.post(f"/api/runs/{run}/cancel").json()["ending"] == "cancelled"
    assert f"/runs/{run}/cancel?force=true" in http.get(f"/runs/{run}").text
    http.post(f"{prefix}/runs/{run}/cancel?force=true", headers={"Sec-Fetch-Site": "same-origin"})
    assert site.q.status(run).status == "cancelled"


def test_link_headers_lead_through_a_timeline_and_a_trace(site, http):
    run = site.finish("spread", {"numbers": [2, 4, 6]}).id
    for verb, part in (("timeline", lambda page: page), ("trace", lambda page: page["tasks"])):
        found, url = [], f"/api/runs/{run}/{verb}?limit=4"
        while url:
            response = http.get(url)
            found += part(response.json())
            url = response.links.get("next", {}).get("url")
        assert found == part(http.get(f"/api/runs/{run}/{verb}").json())
        assert http.get(f"/api/runs/spread:none/{verb}").status_code == 404
    assert [task["output"] for task in found] == [1, 2, 3]


def test_a_download_that_is_dropped_gives_the_history_back(site, http):
    run = site.finish("spread", {"numbers": [2] * 200, "ballast": "x" * 200_000}).id
    with http.stream("GET", f"/api/runs/{run}/trace") as response:
        next(response.iter_bytes(), None)
    eventually(lambda: not site.q.histories._slots[run].lock.locked())
