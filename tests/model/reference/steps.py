"""The steps. To add a kind, name it in `syntax.KINDS`, and write `run_KIND(step, scope)` here."""

from tests.model.reference.errors import Error, StepError
from tests.model.reference.groups import Branches, Items
from tests.model.reference.strands import REMOVED, SKIPPED, Strand, finished, until
from tests.model.reference.syntax import kind_of, listed, mappings_in, name_of, needed, writes_of
from tests.model.reference.tasks import Task
from tests.model.reference.waits import ChildWait, EventWait, RunsWait, Wait

HOLD_STEPS = {"steps", "switch", "parallel", "for_each", "repeat"}


def sequence(steps, scope):
    last = None
    for step in steps:
        output = yield from execute(step, scope)
        last = last if output is SKIPPED else output
    return last


def execute(step, scope):
    yield from scope.until_active()
    return (yield from (catching if "catch" in step else perform)(step, scope))


def catching(step, scope):
    body = Strand(scope, perform, step)
    while True:
        yield from body.finish()
        if body.is_done:
            return body.output
        body.cancel()
        catch = Strand(scope.naming(error=body.error), when_active, step["catch"])
        if (yield from is_caught(step, catch, scope.strand)):
            yield from scope.retrying(name_of(step), store, step, catch.output, scope, False)
            return catch.output
        catch.cancel()
        body.revive()


def when_active(steps, scope):
    """Even an empty `catch` doesn't begin during a pause."""
    yield from scope.until_active()
    return (yield from sequence(steps, scope))


def is_caught(step, catch, strand):
    """Run the catch. Returns False where a retry goes back to the step that had failed."""
    caught = catch.scope.local_names["error"]
    holds_a_fail = any("fail" in each for each in mappings_in(step["catch"]))
    is_sure_to_fail = any("fail" in each and "if" not in each for each in step["catch"])
    goes_back = is_sure_to_fail or (holds_a_fail and strand.is_stopped)
    while True:
        catch.advance()
        if catch.is_done:
            return True
        if error := catch.error:
            passed_on = Error(error)
            passed_on.is_deliberate = error.is_deliberate and caught.is_deliberate
            yield from strand.fail(passed_on, catch)
            if error.is_deliberate or (error.is_mended and is_sure_to_fail):
                return False
        else:
            catch.was_revived = False
            yield
            if catch.was_revived and goes_back:
                return False


def perform(step, scope):
    name, kind = name_of(step), kind_of(step)
    if kind != "fail":
        if not (yield from scope.retrying(name, holds, step, scope)):
            return SKIPPED
        yield from scope.retrying(name, scope.run.count_step)

    def work():
        output = yield from finished(globals()[f"run_{kind}"](step, scope))
        if output is not SKIPPED:
            if kind in HOLD_STEPS:  # which don't run again if their output is too large
                yield from scope.retrying(name, store, step, output, scope, False)
            else:
                store(step, output, scope, merges=True)
            scope.run.cleanup.remember(step, scope)
        return output

    return (yield from scope.retrying(name, work))


def holds(step, scope):
    return scope.evaluate(step.get("if", True))


def store(step, output, scope, merges):
    if merges or "save_as" in step:
        scope.run.write(scope.state, writes_of(step, output))


def run_call(step, scope):
    task = Task(name_of(step), step["call"], step, scope)
    return scope.retrying(task.name, task.result)


def run_set(step, scope):
    return scope.render(step["set"])


def run_append(step, scope):
    items = scope.render(step["append"])
    lists = {key: scope.state.get(key, []) for key in items}
    if not all(isinstance(each, list) for each in lists.values()):
        raise StepError("ExpressionError")
    scope.run.write(scope.state, {key: [*lists[key], items[key]] for key in items})


def run_unset(step, scope):
    scope.state.write(dict.fromkeys(step["unset"], REMOVED))


def run_steps(step, scope):
    return sequence(step["steps"], scope)


def run_switch(step, scope):
    for case in step["switch"]:
        if (output := (yield from execute(case, scope))) is not SKIPPED:
            return output
    return None


def run_parallel(step, scope):
    return Branches(step, scope, execute).result()


def run_for_each(step, scope):
    return Items(step, scope, sequence).result()


def run_repeat(step, scope):
    name, outputs = name_of(step), []
    while True:
        inner = scope.naming(iteration=len(outputs))
        if not (yield from inner.retrying(name, inner.evaluate, step.get("while", True))):
            return outputs
        if len(outputs) >= step.get("max_iterations", 1000):
            yield from scope.strand.fail(StepError("LimitExceeded").at(name))
            continue  # after `retry`, the pass begins again with its `while`
        outputs.append((yield from sequence(step["repeat"], inner)))
        if (yield from inner.retrying(name, inner.evaluate, step.get("until", False))):
            return outputs


def run_delay(step, scope):
    wait = Wait(name_of(step), scope, scope.moment(step["delay"]))
    return until(lambda: wait.has_fired)


def run_wait_for(step, scope):
    payloads = {}

    def wait_for_the_rest():
        wait = EventWait(step, scope, payloads)
        return wait.until(wait.take_held)

    yield from scope.retrying(name_of(step), wait_for_the_rest)
    return payloads if isinstance(step["wait_for"], list) else payloads[step["wait_for"]]


def payload(step, scope):
    return scope.render(step.get("with", {}))


def run_workflow(step, scope):
    run = scope.run

    def start():
        return run.start(step["workflow"], payload(step, scope))

    child = start()
    wait, is_repairing = ChildWait(step, scope), False
    while True:
        wait.follow(child)
        yield from until(lambda: wait.ending)
        is_repaired = is_repairing and not child.cleanup.failed_compensations
        is_old_end = wait.told in ("cancel", "abandon") or is_repaired or wait.is_early
        if not (wait.has_output() or scope.strand.is_stopped or is_old_end):
            error, wait.has_failed = wait.ending.as_error().at(wait.name), True
            yield from scope.strand.fail(error, unless=wait.has_output)
        yield from until(lambda: wait.has_output() or wait.is_active)
        if wait.has_output():
            wait.is_over = True
            return wait.ending.output
        is_given_up = child.ending == "cancelled" and not child.cancelled_by  # by an operator
        is_repairing = child.cleanup.compensation in ("running", "failed") and not is_given_up
        if is_given_up or child.cleanup.compensation == "completed":
            child = start()
        else:
            run.post(child, "retry")


def run_start(step, scope):
    return scope.run.start(step["start"], payload(step, scope), scope.render(step.get("key"))).id


def run_wait_for_runs(step, scope):
    ids = listed(scope.evaluate(step["wait_for_runs"]))
    need = needed(step, len(ids))
    wait = RunsWait(step, scope, ids)

    def endings(completed):
        return [each for each in wait.endings.values() if (each.status == "completed") == completed]

    def is_decided():
        wait.watch()
        return len(endings(True)) >= need or len(endings(False)) > len(ids) - need

    yield from wait.until(is_decided)
    outputs = {each.id: each.output for each in endings(True)}
    if len(outputs) < need:
        raise endings(False)[-1].as_error()
    return [outputs.get(id) for id in ids]


def run_send(step, scope):
    scope.run.send(scope.render(step["target"]), step["send"], payload(step, scope))


def run_stop(step, scope):
    for strand in scope.strand.lineage:  # branches keep what they have written so far
        if strand.scope.state.outer is not None:
            strand.scope.state.hand_on()
    scope.run.stop()
    return until(lambda: False)


def run_fail(step, scope):
    """Unlike any other step, it has its `if` tested anew on a retry."""
    try:
        if not holds(step, scope):
            return SKIPPED
        scope.run.count_step()
        error = scope.render(step["fail"])
        error = error if isinstance(error, dict) else {"message": error}
        raise StepError(**{"type": "Failed"} | error)
    except StepError as error:
        error.is_deliberate = True
        raise
