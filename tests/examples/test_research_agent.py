def test_research_answers_the_session_which_streams_and_is_approved(project):
    q = project("examples/research_agent")
    session = q.dispatch("research_session")
    q.send(session, "user_message", {"message": "What survives a restart?"})
    q.work(drain=True)
    assert q.status(session).current_state == "awaiting_review"
    (research,) = q.list_runs(name="research")
    assert (research.status, research.parent_id) == ("completed", session)

    q.send(session, "approve", {"approved": True})
    answer = q.wait(session, timeout=30).output["answer"]
    assert answer.endswith("so it survives a restart. [timers]")
    assert len(list(q.stream(session))) == len(answer.split())
