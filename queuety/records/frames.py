"""What is stored of a step in progress. The engine's subclass of each frame gives it behaviour."""

from msgspec import Struct

from queuety.records.paged_list import PagedList
from queuety.records.signals import Signal
from queuety.records.state import Layer
from queuety.values import Json, JsonObject


class Frame(Struct, tag_field="kind", omit_defaults=True):
    step: str  # the step's stable id
    ticket: int = 0  # the entry that began this execution; 0 for a bare list of steps
    names: JsonObject | None = None  # what it adds to the scope of the steps inside it
    buried: JsonObject | None = None  # the error that it has failed with, until a `retry`


class Call(Frame):
    at: float = 0  # when it began, which is `now` in every attempt; 0 if it failed before that
    due: float = 0  # when its latest attempt after the first may start
    in_backoff: bool = False  # it waits until `due`
    attempt: int = 1
    earlier_attempts: int = 0  # made before the last `retry`, so they no longer count
    deaths: int = 0  # of workers that held its task
    was_lost: bool = False  # an attempt began, and never gave a result
    group: str | None = None  # its concurrency group
    missing: str | None = None  # why a worker could not import the handler
    in_doubt: bool = False  # an attempt may have had its effect, so it will be compensated
    queued: bool = False  # it has a task, which waits, runs or backs off
    suspended: bool = False  # its strand is halted, so it doesn't count in `Position.busy`


class Steps(Frame):
    index: int = 0  # of the step in progress
    last: Json = None  # the output before that step, kept in case that step is skipped


class Switch(Frame):
    index: int = 0  # of the case that is tried or in progress


class Repeat(Frame):
    passes: int = 0  # that have finished
    outputs: PagedList | None = None  # of those passes; null if nothing reads them


class Catch(Frame):
    """Has taken the place of the step that failed, while that step's `catch` runs."""

    caught: PagedList | None = None  # the failed step's strands as JSON, for `retry` to go back to
    raised: Signal | None = None  # a machine's event, which one of the caught steps had named
    permanent: bool = False  # going back to the failed step would only repeat its error


class Finished(Frame):
    """Stands for a call or a child that succeeded after a `catch` had cancelled it."""

    output: Json = None


class Group(Frame):
    """A `parallel` or a `for_each`. Its children are its branches or its items."""

    base: Layer | None = None  # what its strand had written when it began; null until it has
    succeeded: int = 0  # children
    outputs: PagedList | None = None  # [index, output] of each of those; null if nothing reads them
    output_bytes: int = 0  # of those outputs, to hold against `max_state_bytes`
    total: int = 0  # children
    need: int = 0  # how many must succeed
    racing: bool = False  # its `need` is not `all`
    live: int = 0  # children that have started, and have neither finished nor failed
    skipped: int = 0  # in a race, children whose `if` did not hold
    lost: int = 0  # in a race, children that have failed
    unwinnable: bool = False  # a child's failure has put `need` out of reach, and failed the group


class Parallel(Group):
    unstarted: list[int] = []  # branches that wait for their `depends_on`
    finished: list[tuple[int, Layer]] = []  # the writes of branches that others depend on
    failed: list[int] = []  # branches that have lost the race


class ForEach(Group):
    waiting: PagedList | None = None  # the items that have no strand yet
    spawning: bool = False  # its timer is set, to start more items in another turn
    to_retry: list[str] = []  # strands of failed items, which wait for room under `concurrency`


class Timed(Frame):
    due: float | None = None  # when its delay is over, or its wait times out


class WaitFor(Timed):
    taken: JsonObject = {}  # for a list of events, the payloads that have come, by event


class WaitForRuns(Timed):
    ids: PagedList | None = None  # the runs, each once
    outputs: PagedList | None = None  # [places in the step's list, output] of each that completed
    total: int = 0  # this and the next three count places in the step's list
    need: int = 0
    completed: int = 0
    failed: int = 0


class Child(Timed):
    child: str | None = None  # the child run's id
    suspended: bool = False  # the child was told to start nothing more
    following: bool = False  # the child is older than a retry, and may still report its earlier end
    in_doubt: bool = False  # the child didn't complete, but its steps succeeded and need undoing
    stopping: bool = False  # the run waits for the child's answer to a `Cancel` or a `Suspend`
    child_failed: bool = False  # the child has failed, and was neither retried nor abandoned since
    given_up: bool = False  # the child was cancelled or abandoned
    retried_at: int = 0  # the child's latest entry when the step last retried it
    retry_early: bool = False  # a retry found the child cleaning up, so it is retried once it ends
