"""What `run_scenarios` found, as text, JUnit XML or JSON."""

from textwrap import indent
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from queuety.text import escape_lines
from queuety.values import JsonObject


class Failure(Struct):
    line: int
    message: str


class Verdict(Struct):
    test: str
    definition: str
    file: str
    line: int
    seconds: float
    passed: bool
    failure: Failure | None

    def as_text(self) -> str:
        if self.failure is None:
            return f"PASS {self.definition}: {self.test}"
        return f"FAIL {self.definition}: {self.test}\n{indent(self.explanation, '  ')}"

    @property
    def explanation(self) -> str:
        return f"{self.file}:{self.failure.line}: {self.failure.message}" if self.failure else ""


class Unreached(Struct, order=True):
    file: str
    line: int
    definition: str
    kind: str  # step, guard or transition
    name: str

    def as_text(self) -> str:
        return f"  {self.file}:{self.line}: {self.kind} {self.name}"


class Outcome(Struct):
    scenarios: list[Verdict]
    unreached: list[Unreached]

    @property
    def failures(self) -> list[Verdict]:
        return [each for each in self.scenarios if not each.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def as_text(self) -> str:
        lines = [each.as_text() for each in self.scenarios]
        if self.unreached:
            lines += ["", "No scenario reached:", *(each.as_text() for each in self.unreached)]
        failed = len(self.failures)
        total = f"{len(self.scenarios) - failed} passed" + (f", {failed} failed" if failed else "")
        return escape_lines("\n".join([*lines, "", total]))

    def as_json(self) -> JsonObject:
        return {"passed": self.passed, **msgspec.to_builtins(self)}

    def as_junit(self) -> str:
        totals = {"tests": str(len(self.scenarios)), "failures": str(len(self.failures))}
        root = ElementTree.Element("testsuites", totals)
        suite = ElementTree.SubElement(root, "testsuite", totals, name="queuety", errors="0")
        suite.extend(_test_case(each) for each in self.scenarios)
        ElementTree.indent(root)
        return escape_lines(ElementTree.tostring(root, encoding="unicode"))


def _test_case(verdict: Verdict) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase",
        name=verdict.test,
        classname=verdict.definition,
        file=verdict.file,
        line=str(verdict.line),
        time=f"{verdict.seconds:.3f}",
    )
    if verdict.failure:
        summary = verdict.failure.message.partition("\n")[0]
        ElementTree.SubElement(case, "failure", message=summary).text = verdict.explanation
    return case
