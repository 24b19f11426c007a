from decimal import Decimal

import pytest

from examples import sample_data
from queuety.errors import EventRefused


def test_a_profile_merges_all_three_branches(project):
    q = project(".")
    run = q.dispatch("enrich_profile", {"user_id": 42})
    q.work(drain=True)
    status = q.status(run)
    assert status.status == "completed"
    profile = status.state["profile"]
    assert Decimal(profile["total_spent"]) == sum(sample_data.payments(42))
    assert profile["followers"] == len(sample_data.follows(42)[0])
    assert profile["top_action"] in sample_data.actions(42)


@pytest.mark.parametrize("payload", [None, {"thread_id": 42}])
def test_a_session_takes_its_events_back_to_back(project, payload):
    q = project(".")
    run = q.dispatch("agent_session", payload)
    q.send(run, "user_message", {"message": "Find competitors, then rank them."})
    assert q.send(run, "approve", {"approved": True}).outcome == "held"
    q.work(drain=True)
    status = q.status(run)
    assert status.status == "completed"
    assert status.state["plan"] == ["Find competitors", "rank them"]


def test_the_guard_refuses_a_review_that_says_no(project):
    q = project(".")
    run = q.dispatch("agent_session")
    q.send(run, "user_message", {"message": "Find competitors"})
    q.work(drain=True)
    with pytest.raises(EventRefused, match="ReviewApprovedGuard"):
        q.send(run, "approve", {"approved": False})
    assert q.status(run).current_state == "awaiting_review"
