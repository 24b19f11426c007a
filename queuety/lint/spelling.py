"""Hints for a name that is wrong, or that looks wrong."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

from queuety.errors import did_you_mean
from queuety.lint.problems import sentence

_MOST_CHOICES = 500  # keeps a file that is full of mistakes from taking quadratic time


def hint(word: str, choices: Collection[str], listing: str = "") -> str:
    """A did-you-mean, or else all the choices after the words `listing`."""
    close = did_you_mean(word[:200], islice(choices, _MOST_CHOICES))
    if close or not (listing and choices):
        return close
    return f" {listing} {sentence(sorted(choices), 'and')}."


def lookalike(word: str, choices: Iterable[str]) -> str | None:
    """A choice so close to the word that one of the two is probably a typo."""
    others = [choice for choice in islice(choices, _MOST_CHOICES) if _stem(choice) != _stem(word)]
    shuffled = [it for it in others if len(it) == len(word) > 3 and sorted(it) == sorted(word)]
    cutoff = 0.7 if shuffled else 0.8  # two swapped letters weigh a lot in a short word
    return next(iter(get_close_matches(word[:200], shuffled or others, 1, cutoff)), None)


def _stem(word: str) -> str:
    return word.rstrip("0123456789")  # `gpu1` is no typo for `gpu2`
