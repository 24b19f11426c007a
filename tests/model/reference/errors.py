"""What goes wrong in a run, and what the model refuses."""


class PermanentError(Exception):
    """Stands for queuety's."""


class RetryLater(Exception):
    """Stands for queuety's."""


class Error(dict):
    """What expressions see as `error`."""

    is_mended = False  # its step has since succeeded, with no retry of this run
    is_deliberate = False  # a `fail` step made it


class StepError(Exception):
    """Fails a step for good. The message is None where the language leaves its wording open."""

    def __init__(self, type, message=None, step=None):
        self.type, self.message, self.step = type, message, step
        self.is_deliberate = False

    def at(self, step):
        error = Error(type=self.type, message=self.message, step=self.step or step)
        error.is_deliberate = self.is_deliberate
        return error


class Impossible(Exception):
    """The model was given an input that the language doesn't allow at this point."""


def require(condition, otherwise):
    if not condition:
        raise Impossible(otherwise)
