"""What a command prints: its start goes to the log, and its end into the result."""

import logging
from codecs import getincrementaldecoder

from queuety.masking import CUT_MARGIN, Mask

MAX_KEPT_BYTES = 1024 * 1024
MAX_LOGGED_BYTES = 1024 * 1024
MAX_LOGGED_LINES = 10_000

log = logging.getLogger("queuety.steps.shell")


class Output:
    """One of a command's two streams, in bounded memory."""

    def __init__(self, name: str, mask: Mask) -> None:
        self._name = name
        self._mask = mask
        self._size = 0
        self._tail = bytearray()
        self._open_line = b""
        # Lines of base64 that aren't logged yet, as a secret may continue on the next.
        self._held_lines: list[str] = []
        self._lines_logged = 0
        self._log_is_full = False

    def text(self) -> str:
        """The end of the output, which never starts in the middle of a character or of a secret."""
        decoder = getincrementaldecoder("utf-8")("replace")
        margin = decoder.decode(self._tail[:-MAX_KEPT_BYTES])
        kept = decoder.decode(self._tail[-MAX_KEPT_BYTES:], final=True)
        return self._mask.tail(margin + kept, len(margin)) if margin else kept

    @property
    def truncated(self) -> bool:
        return self._size > MAX_KEPT_BYTES

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        self._tail += data
        del self._tail[: -MAX_KEPT_BYTES - CUT_MARGIN]
        if not self._log_is_full:
            self._log_whole_lines(data)

    def close(self) -> None:
        if self._open_line:
            self._log_whole_lines(b"\n")
        self._log(self._held_lines)

    def _log_whole_lines(self, data: bytes) -> None:
        # A line is never split, as the halves of a secret would escape masking.
        *lines, self._open_line = (self._open_line + data).split(b"\n")
        if lines:
            self._log(
                self._release([it.removesuffix(b"\r").decode(errors="replace") for it in lines])
            )
        if self._size > MAX_LOGGED_BYTES:
            self._stop_logging()

    def _release(self, lines: list[str]) -> list[str]:
        """Masks lines together with those held back, and returns the ones that are safe to log."""
        masked = self._mask.message("\n".join(self._held_lines + lines)).split("\n")
        ready = max(0, len(masked) - self._mask.lines_to_hold(lines[-1]))
        self._held_lines = masked[ready:]
        return masked[:ready]

    def _log(self, lines: list[str]) -> None:
        for line in lines[: MAX_LOGGED_LINES - self._lines_logged]:
            log.info("%s", line)
        self._lines_logged += len(lines)
        if self._lines_logged > MAX_LOGGED_LINES:
            self._stop_logging()

    def _stop_logging(self) -> None:
        if not self._log_is_full:
            self._log_is_full, self._open_line, self._held_lines = True, b"", []
            log.warning("The rest of %s is not logged, as it is too long.", self._name)
