"""`env` for one call. It remembers what the call was given, so that it can be masked.

A secret is masked in all that is stored. Any other value that was read is a setting, which is
masked only in the recorded input, in logs and in errors.
"""

import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits
from weakref import WeakValueDictionary

from queuety.definitions.expressions import Expression, Scope, texts
from queuety.errors import StepError
from queuety.masking import MASK, Mask, secret_mask, setting_mask, union
from queuety.passwords import passwords_in
from queuety.values import Json

_KEYWORD = "TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|(?:API|ACCESS|PRIVATE|SECRET)[_.-]?KEY"
_SECRET_NAME = re.compile(_KEYWORD, re.IGNORECASE)
_KEYWORD_ENDING_A_WORD = re.compile(f"(?i:(?:{_KEYWORD})S?)(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))")
_LOCATION_NAME = re.compile("_(?:DIRECTORY|DIR|FOLDER|FILE|PATH)$", re.IGNORECASE)
_FLAG_VALUE = re.compile(r"|\d{1,3}|true|false|yes|no|y|n|on|off|none|null", re.IGNORECASE)
_QUANTITY_NAME = re.compile(
    r"(?:^|_)(?:MAX|MIN|LIMIT|LENGTH|TOKENS|TTL|TIMEOUT|EXPIR[A-Z]+|SECONDS|MINUTES)(?:_|$)",
    re.IGNORECASE,
)
_WORDS = (
    re.compile(r"\w[^\s*]{2,}\w"),
    re.compile(r"""[^\s*=:&?,;"']{4,}"""),  # a value inside a header, a query or JSON
    re.compile(r"[\w+%-]{8,}"),  # a part of a path
)
_MESSAGE_WORD = re.compile(r"[^\s.'\[\]]+")
_SCRAMBLED = {
    char: alphabet[place - 1]
    for alphabet in (ascii_lowercase, ascii_uppercase, digits)
    for place, char in enumerate(alphabet)
}

in_use: WeakValueDictionary[int, "Secrets"] = WeakValueDictionary()


def mask_of_all_calls() -> Mask:
    """The masks of all running calls, for text from a thread whose call is not known."""
    calls = (reference() for reference in in_use.valuerefs())
    return union(secrets.in_messages for secrets in calls if secrets is not None)


@lru_cache(maxsize=4096)
def _secrets_in(name: str, value: str) -> frozenset[str]:
    """The secrets that a variable holds: its whole value, or the passwords in it."""
    is_quantity = value.isdecimal() and _QUANTITY_NAME.search(name)
    is_secret = _SECRET_NAME.search(name) and not (_is_flag_value(value) or is_quantity)
    return frozenset(passwords_in(value) | ({value} if is_secret else set()))


def _inherited_secrets(name: str, value: str) -> Iterable[str]:
    """The secrets in a variable that no step asked for, whose name must clearly mark a secret."""
    if not _KEYWORD_ENDING_A_WORD.search(name) or _is_file_location(name, value):
        return passwords_in(value)
    return _secrets_in(name, value)


def _is_file_location(name: str, value: str) -> bool:
    # A secret can start with a slash too, so the path has to exist.
    is_path = value.startswith("/") and os.access(value, os.F_OK)
    return is_path or bool(_LOCATION_NAME.search(name))


def _is_flag_value(value: str) -> bool:
    """Whether it is a value such as `1` or `true`, which is no secret and is common in text."""
    return bool(_FLAG_VALUE.fullmatch(value.strip()))


class Secrets(Mapping[str, str]):
    def __init__(self) -> None:
        self.read: dict[str, str] = {}
        self.in_data = Mask()  # masks the secrets
        self.in_messages = Mask()  # masks the secrets and the settings
        in_use[id(self)] = self

    def __getitem__(self, name: str) -> str:
        value = os.environ[name]
        if self.read.get(name) != value:
            self.read[name] = value
            self.add_secrets(*_secrets_in(name, value))
            self.add_setting(value)
        return value

    def __contains__(self, name: object) -> bool:
        return name in os.environ

    def __iter__(self) -> Iterator[str]:
        return iter(os.environ)

    def __len__(self) -> int:
        return len(os.environ)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Mask the secrets among variables that a program is given, and none of the others."""
        found: list[str] = []
        for name, value in variables.items():
            find = _inherited_secrets if os.environ.get(name) == value else _secrets_in
            found += find(name, value)
        self.add_secrets(*found)

    def add_secrets(self, *secrets: str) -> None:
        mask = union(map(secret_mask, secrets))
        self.in_data |= mask
        self.in_messages |= mask

    def add_setting(self, setting: str) -> None:
        if not _is_flag_value(setting):
            self.in_messages |= setting_mask(setting)


def mask_derived(secrets: Secrets, template: Expression, value: Json, scope: Scope) -> None:
    """Masks what a template made from a secret as a secret, and from a setting as a setting.

    The derived words are those of its value that change when the variables are scrambled.
    """
    text, read = _text_of(value), secrets.read.items()
    other_secrets = _with_other_secrets(secrets.read)
    if other_secrets != secrets.read:
        not_yet_masked = secrets.in_data.text(text)
        secrets.add_secrets(*_changing_words(not_yet_masked, template, scope, other_secrets))
    other_values = {name: _scramble(each, [each]) for name, each in read}
    for word in _changing_words(text, template, scope, other_values):
        secrets.add_setting(word)


def masked_error(secrets: Secrets, template: Expression, message: str, scope: Scope) -> str:
    """A template's error message, with each word masked that changes when the secrets do."""
    other_secrets = _with_other_secrets(secrets.read)
    if other_secrets == secrets.read:
        return message
    public = _text_of(template.source)
    try:
        template.evaluate({**scope, "env": ChainMap(other_secrets, os.environ)})
    except StepError as error:
        public += f" {error}"
    known = set(_MESSAGE_WORD.findall(public))
    masked = secrets.in_messages.message(message)
    return _MESSAGE_WORD.sub(lambda word: word[0] if word[0] in known else MASK, masked)


def _with_other_secrets(variables: dict[str, str]) -> dict[str, str]:
    return {name: _scramble(each, _secrets_in(name, each)) for name, each in variables.items()}


def _changing_words(
    text: str, template: Expression, scope: Scope, variables: dict[str, str]
) -> list[str]:
    if not (words := _words(text)):
        return []
    public = [template.source, *(scope.get(name) for name in template.names)]
    with suppress(StepError):
        public.append(template.evaluate({**scope, "env": ChainMap(variables, os.environ)}))
    known = _text_of([dict(each) if isinstance(each, Mapping) else each for each in public])
    return [
        word for word in words - _words(known) if word not in known and not _is_flag_value(word)
    ]


def _scramble(text: str, parts: Iterable[str]) -> str:
    """Changes each letter and digit of these parts, and keeps the shape that a filter may need."""
    for part in sorted(parts, key=len, reverse=True):
        other = (_SCRAMBLED.get(char, char if char.isascii() else "x") for char in part)
        text = text.replace(part, "".join(other))
    return text


def _text_of(value: Json) -> str:
    return "\n".join(text for _, text in texts(value))


def _words(text: str) -> set[str]:
    return {word for pattern in _WORDS for word in pattern.findall(text)}
