import pytest

from queuety.times import parse_timestamp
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
