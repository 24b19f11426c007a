"""Answers a question by quoting the files in `notes/`. A real agent would ask a model."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from queuety import Context

NOTES = Path(__file__).parent / "notes"
log = logging.getLogger(__name__)


@dataclass
class Finding:
    note: str
    sentence: str
    score: int


class Notes(TypedDict):
    notes: list[str]


class Ranked(TypedDict):
    findings: list[Finding]


class Answered(TypedDict):
    answer: str


def list_notes() -> Notes:
    return {"notes": sorted(file.stem for file in NOTES.glob("*.txt"))}


def search_note(note: str, question: str) -> list[Finding]:
    sentences = (NOTES / f"{note}.txt").read_text(encoding="utf-8").splitlines()
    scored = (Finding(note, it, len(_keywords(it) & _keywords(question))) for it in sentences)
    return [finding for finding in scored if finding.score]


def rank(matches: list[list[Finding]]) -> Ranked:
    findings = [finding for of_one_note in matches for finding in of_one_note]
    return {"findings": sorted(findings, key=lambda finding: -finding.score)[:3]}


def write_answer(findings: list[Finding], ctx: Context) -> Answered:
    quotes = " ".join(f"{finding.sentence} [{finding.note}]" for finding in findings)
    answer = quotes or "The notes say nothing about that."
    for word in re.findall(r"\S+\s*", answer):
        ctx.emit(word)
    return {"answer": answer}


def remind(question: str) -> None:
    log.warning("The answer to %r still needs a review. It expires in 24 hours.", question)


def _keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{5,}", text.casefold()))
