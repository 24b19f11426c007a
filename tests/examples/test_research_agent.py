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


def test_the_transcript_keeps_a_rejected_answer_too(project):
    q = project("examples/research_agent")
    session, turns = q.dispatch("research_session"), []
    for question in ("What survives a restart?", "Is there a zebra?"):
        q.send(session, "user_message", {"message": question})
        q.work(drain=True)
        turns.append({"question": question, "answer": q.status(session).state["answer"]})
        q.send(session, "reject")
    assert turns[0]["answer"] != turns[1]["answer"]
    assert q.status(session).state["transcript"] == turns
