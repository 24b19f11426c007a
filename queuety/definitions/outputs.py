"""Finds the steps whose output nothing can read, so that the engine need not keep it."""

from collections.abc import Iterator

from queuety.definitions.steps import Call, Step, Steps


def unread_outputs(step: Step, *, read_by_parent: bool = False) -> Iterator[Step]:
    """The steps with an unread output, among this step and all the steps inside it.

    A step that holds no others is never among them, as the history records its output.
    """
    read = read_by_parent or step.save_as is not None
    if not read and step.children():
        yield step
    reaches_output = read
    for child in reversed(step.children()):
        yield from unread_outputs(child, read_by_parent=reaches_output)
        if isinstance(step, Steps) and child.condition is None:
            reaches_output = False  # a step that can't be skipped replaces the earlier outputs
    if step.catch:
        # A call that is a machine's action can name an event by its output, or by its catch's.
        yield from unread_outputs(step.catch, read_by_parent=read or isinstance(step, Call))
    if step.compensate:
        yield from unread_outputs(step.compensate)
