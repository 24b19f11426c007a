import random

import pytest

from queuety.definitions.payloads.checker import Checker
from queuety.lint import format_checks
from queuety.times import iso, parse_timestamp
from tests.support.clock_changes import CHANGES, random_line, reference_slots
from tests.support.project import eventually


def scheduled(schedule, step="set: {done: true}"):
    return f"""
        workflow: w
        schedule: {{{schedule}}}
        steps: [{{set: {{slot: "{{{{ run.scheduled_at }}}}"}}}}, {{{step}}}]
    """


def slots(project):
    runs = project.q.list_runs(limit=1000)[::-1]
    return [project.q.status(run.id).state["slot"][5:16] for run in runs]


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-13T00:00Z", ["03-13T07:30", "03-14T07:00", "03-15T06:30"]),
        ("30 1 * * *", "2027-11-06T00:00Z", ["11-06T05:30", "11-07T05:30", "11-08T06:30"]),
    ],
)
def test_a_daily_schedule_fires_once_a_day_across_a_change_of_the_clocks(
    local_project, cron, start, expected
):
    local_project.freeze_clock(parse_timestamp(start))
    local_project.apply(scheduled(f"cron: '{cron}', timezone: America/New_York"))
    for _ in range(3):
        for seconds in (5 * 3600, *[900] * 12, 16 * 3600):
            local_project.advance(seconds)
    assert slots(local_project) == expected


def test_two_workers_fire_each_slot_once(project):
    project.freeze_clock(parse_timestamp("2027-01-01T00:00Z"))
    project.apply(scheduled("every: 1m, catch_up: all, overlap: allow"))
    with project.working(), project.working():
        project.clock.now += 3600 * 3
        eventually(lambda: project.q.schedules()[0].next_at > "2027-01-01T03:00:01")
    assert len(slots(project)) == len(set(slots(project))) == 180


@pytest.mark.parametrize(
    ("catch_up", "expected"),
    [
        ("latest", ["01-01T03:00"]),
        ("none", []),
        ("all", ["01-01T01:00", "01-01T02:00", "01-01T03:00"]),
    ],
)
def test_catch_up(project, catch_up, expected):
    project.freeze_clock(parse_timestamp("2027-01-01T00:10Z"))
    project.apply(scheduled(f"cron: '0 * * * *', catch_up: {catch_up}"))
    project.advance(3 * 3600)
    assert slots(project) == expected


@pytest.mark.parametrize(
    ("overlap", "during", "after"), [("skip", 1, 1), ("allow", 2, 2), ("buffer", 1, 2)]
)
def test_overlap(project, overlap, during, after):
    project.freeze_clock()
    project.apply(scheduled(f"every: 1h, overlap: {overlap}", "wait_for: go"))
    project.advance(3600.5)
    project.advance(3600)
    assert len(slots(project)) == during
    project.q.cancel(name="w")
    project.advance(1)
    assert len(slots(project)) == after


def test_a_paused_schedule_stays_paused_when_applied_again_and_a_removed_one_stops(project):
    project.freeze_clock()
    project.apply(scheduled("every: 1h"))
    project.q.pause_schedule("w")
    project.apply(scheduled("every: 2h"))
    project.advance(86400 + 60)
    project.q.resume_schedule("w")
    project.advance(60)
    assert slots(project) == []
    project.advance(7200)
    project.apply("{workflow: w, steps: [{set: {slot: none}}]}")
    project.advance(86400)
    assert len(slots(project)) == 1


def test_the_latest_slot_may_be_in_the_first_pass_of_the_repeated_hour(local_project):
    local_project.freeze_clock(parse_timestamp("2027-11-07T04:00Z"))
    local_project.apply(scheduled("cron: '15,45 1 * * *', timezone: America/New_York"))
    local_project.advance(2 * 3600 + 20 * 60)  # to the second 01:20
    assert slots(local_project) == ["11-07T05:45"]


@pytest.mark.parametrize("catch_up", ["latest", "all", "none"])
@pytest.mark.parametrize(("timezone", "change"), CHANGES[:8])
def test_catch_up_around_a_change_of_the_clocks(local_project, timezone, change, catch_up):
    chance, middle = random.Random(f"{change} {catch_up}"), parse_timestamp(change)
    line, now = random_line(chance, timezone, middle), middle - 3 * 3600
    reference = reference_slots(line, timezone, now, middle + 48 * 3600)
    local_project.freeze_clock(now)
    options = f"timezone: {timezone}, catch_up: {catch_up}, overlap: allow"
    local_project.apply(scheduled(f"cron: '{line.text}', {options}"))
    upcoming = [slot for slot in reference if slot < middle + 3 * 3600]
    visits = [middle + chance.uniform(-2, 3) * 3600 for _ in range(5)]
    visits += [slot + 20 for slot in chance.sample(upcoming, min(2, len(upcoming)))]
    expected = []
    for visit in sorted(visits):
        missed, now = [slot for slot in reference if now < slot <= visit], visit
        on_time = [slot for slot in missed[-1:] if now - slot <= 60]
        expected += {"all": missed, "latest": missed[-1:], "none": on_time}[catch_up]
        local_project.advance(now - local_project.clock.now)
        assert local_project.q.schedules()[0].next_at == iso(min(s for s in reference if s > now))
    assert sorted(slots(local_project)) == [iso(slot)[5:16] for slot in expected]


def test_a_nickname_is_read_in_the_time_zone(local_project):
    local_project.freeze_clock(parse_timestamp("2027-01-01T00:00Z"))
    local_project.apply(scheduled("cron: '@daily', timezone: Asia/Kolkata"))
    local_project.advance(86400)
    assert slots(local_project) == ["01-01T18:30"]


def test_a_stored_line_of_six_fields_runs_on(local_project, monkeypatch):
    monkeypatch.setitem(format_checks.FORMATS, "queuety-cron", ("bad-cron", (), None))
    local_project.freeze_clock(parse_timestamp("2027-01-01T00:00Z"))
    local_project.apply(scheduled("cron: '0 12 * * * *'"))
    local_project.advance(2 * 3600)
    assert slots(local_project) == ["01-01T01:12"]
    assert local_project.q.schedules()[0].next_at.startswith("2027-01-01T02:12:00")


def test_a_stored_payload_that_is_refused_skips_its_slot_and_stops_nothing_else(
    local_project, monkeypatch, caplog
):
    local_project.freeze_clock(parse_timestamp("2027-01-01T00:00Z"))
    with monkeypatch.context() as lenient:
        lenient.setattr(Checker, "check", lambda _, value, **options: (value, []))
        local_project.apply(
            """
            workflow: w
            input: {properties: {to: {format: email}}}
            schedule: [{every: 1h, payload: {to: "@"}}, {every: 1h, payload: {to: a@example.org}}]
            steps: [{set: {slot: "{{ run.scheduled_at }}"}}]
            """
        )
    local_project.advance(3600)
    assert slots(local_project) == ["01-01T01:00"]
    assert {it.next_at[11:16] for it in local_project.q.schedules()} == {"02:00"}
    assert "Skipped w for 2027-01-01T01:00:00" in caplog.text
    assert "schedule.payload.to is not valid: '@' is not a valid 'email'." in caplog.text


@pytest.mark.parametrize(
    ("key", "keys"),
    [("all", ["all@SLOT", "all@SLOT#2"]), ("{{ state.zone }}", ["eu@SLOT", "us@SLOT"])],
)
def test_entries_with_one_slot_share_a_run_only_if_their_payloads_are_equal(project, key, keys):
    project.freeze_clock(parse_timestamp("2027-01-01T00:30Z"))
    project.apply(f"""
        workflow: w
        idempotency_key: "{key}"
        schedule:
          - {{cron: '0 * * * *', payload: {{zone: eu}}}}
          - {{cron: '0 1 * * *', payload: {{zone: eu}}}}
          - {{cron: '0 * * * *', payload: {{zone: us}}}}
        steps: [set: {{}}]
    """)
    project.advance(1800)
    slot = iso(project.clock.now)
    runs = [project.q.status(run.id) for run in project.q.list_runs()]
    found = sorted((run.state["zone"], run.idempotency_key.replace(slot, "SLOT")) for run in runs)
    assert found == list(zip(["eu", "us"], keys, strict=True))
