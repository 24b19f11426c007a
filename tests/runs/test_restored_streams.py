"""A handler that resumes after `ctx.chunks` is given only the chunks that still count."""

import secrets

import pytest

from tests.support.project import eventually

WORKFLOW = "{workflow: w, steps: [{call: app:answer, save_as: text, backoff: 1ms}]}"
HANDLERS = """
def answer(ctx, pause_after=None):
    words, sent = marks("words")[-1], list(ctx.chunks)
    logging.getLogger("answer").warning("attempt %s", ctx.attempt)
    for word in words[len(sent):]:
        ctx.emit(word)
        sent.append(word)
        if len(sent) == pause_after:
            hold_until("go")
        if ctx.attempt == 1 and len(sent) == 2:
            raise ConnectionError
    return sent
"""


def new_words(project):
    project.mark("words", words := [secrets.token_hex(4) for _ in range(4)])
    return words


def chunks_of(project, run):
    return [each.chunk for each in project.q.stream(run, timeout=0)]


@pytest.mark.parametrize("way", ["rewind", "fork", "import"])
@pytest.mark.parametrize(("kind", "kept"), [("step_started", 0), ("attempt_failed", 2)])
def test_it_goes_on_from_the_chunks_up_to_the_entry(project, way, kind, kept):
    project.apply(WORKFLOW, HANDLERS)
    old, q = new_words(project), project.q
    run = project.finish("w").id
    entry, new = project.kinds(run).index(kind) + 1, new_words(project)
    if way == "fork":
        run = q.fork(run, entry)
        assert chunks_of(project, run) == old[:kept]
        assert [line.message for line in q.logs(run)] == ["attempt 1"][:kept]
    else:
        q.rewind(run, entry)
        run = q.import_run(q.export(run)) if way == "import" else run
        assert chunks_of(project, run) == old
    project.drain()
    assert q.status(run).state["text"] == old[:kept] + new[kept:]
    assert chunks_of(project, run) == old[: kept if way == "fork" else None] + new[kept:]


def test_an_attempt_that_outlives_a_rewind_leaves_no_chunks_with_a_gap_before_them(project):
    project.apply(WORKFLOW.replace("steps: [", "steps: [set: {}, "), HANDLERS)
    words, q = new_words(project), project.q
    run = q.dispatch("w", {"pause_after": 1})
    with project.working():
        eventually(lambda: chunks_of(project, run))
        started = q.pause(run).last_entry - 1
        q.rewind(run, started)
        project.mark("go")
        assert q.wait(run).state["text"] == words
