"""Comments that silence a check: `# queuety: ignore[CODE]` and `# queuety: ignore-file[CODE]`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from queuety.errors import did_you_mean
from queuety.lint.checks import CODES, UNSILENCEABLE

_COMMENT = re.compile(r"(?<!\S)#\s*queuety:\s*ignore(-file)?(?:\[([^\]]*)\])?")


class Silences:
    """A comment covers its own line, or else the next, and all that is indented under it."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.faults: list[tuple[tuple[int, int], str]] = []
        self._everywhere: set[str] = set()
        self._by_line: dict[int, set[str]] = defaultdict(set)
        if any("queuety:" in line for line in lines):
            self._read(lines)

    def covers(self, code: str, line: int) -> bool:
        return code in self._everywhere or code in self._by_line.get(line, ())

    def _read(self, lines: Sequence[str]) -> None:
        # The indentation and the silenced codes of each enclosing line.
        blocks: list[tuple[int, set[str]]] = []
        pending: set[str] = set()
        for number, line in enumerate(lines, 1):
            if comment := _COMMENT.search(line):
                (self._everywhere if comment[1] else pending).update(self._codes(comment, number))
            if (text := line.lstrip()) and not text.startswith("#"):
                # A dash counts as half a level, since YAML lets a list's items align with their
                # key.
                indentation = 2 * (len(line) - len(text)) + text.startswith("- ")
                blocks = [block for block in blocks if block[0] < indentation]
                blocks.append((indentation, pending))
                pending = set()
                self._by_line[number].update(*(codes for _, codes in blocks))

    def _codes(self, comment: re.Match[str], line: int) -> list[str]:
        codes = (comment[2] or "").replace(",", " ").split()
        faults = [] if codes else ["Name the check, as in `# queuety: ignore[unused-output]`."]
        for code in codes:
            if code in UNSILENCEABLE:
                faults.append(f"{code} can't be silenced: a definition with it can't run.")
            elif code not in CODES:
                faults.append(f"No check has the code {code!r}.{did_you_mean(code, CODES)}")
        self.faults.extend(((line, comment.start() + 1), fault) for fault in faults)
        return codes
