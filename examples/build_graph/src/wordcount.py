"""The program that the example builds."""

from collections import Counter


def most_common(text: str) -> list[tuple[str, int]]:
    """
    >>> most_common("Tea or tea")
    [('tea', 2), ('or', 1)]
    """
    return Counter(text.casefold().split()).most_common()
