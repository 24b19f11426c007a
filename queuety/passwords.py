"""Finds the passwords in URLs and connection strings, whether or not they are well formed."""

import re
from urllib.parse import unquote, unquote_plus

KEYWORD = (  # libpq's usual options
    r"(?:host|hostaddr|port|dbname|user|password|passfile|service|options|ssl[a-z_]+"
    r"|application_name|connect_timeout|target_session_attrs|channel_binding)"
)
_CONNECTION_STRING = re.compile(rf"(?i)^\s*{KEYWORD}\s*=|[\s;?&](?:host|dbname|password|pwd)\s*=")
_LIKE_A_URL = re.compile(
    r"(?is)\s*(?:postgres|postgresql|sqlite):|.*://|(?![/.~]|[a-z]:[\\/]).*:.*@"
)

# A password may hold a raw / ? or #. If it starts like a number, it is read as a port instead.
_IN_URL = re.compile(
    r"://[^\s/:\[]*:((?:[^\s/?#]+(?=@)|(?!\d+[/?#,;])(?:(?!://)\S)+?))@(?![^\s/?]*@)"
)
_IN_DATABASE_URL = re.compile(r"(?s)^postgres[\w+]*://[^/:\[]*:(?!\d+/\w*\?\w+=)(.+)@")
_IN_QUERY = re.compile(r"(?i)[?&](?:ssl)?password=([^&\s]+)")
_IN_KEYWORDS = re.compile(r"(?is)(?:^|\s)(?:ssl)?password\s*=\s*('(?:\\.|[^\\'])*'|(?:\\.|\S)+)")
# ODBC, ADO.NET and JDBC put semicolons between properties, and Redis clients put commas.
_PROPERTY = r"\s*(?:password|pwd)\s*=\s*"
_QUOTED = r"""\{(?:\}\}|[^}])*\}|"(?:""|[^"])*"|'(?:''|[^'])*'"""
_IN_PROPERTIES = [
    re.compile(rf"(?i)(?:{sep}|^(?=.*{sep}[\w ]+=)){_PROPERTY}({_QUOTED}|[^{sep}]+)\s*(?={sep}|$)")
    for sep in ";,"
]
_IN_GO_DSN = re.compile(r"(?s)^[^\s:/]*:(?!//)(.+)@(?:\w+\([^)]*\)|tcp|unix)?/")
_IN_ORACLE_URL = re.compile(r"(?s)^jdbc:oracle:\w+:[^/@]+/(.+)@")


def is_file(address: str) -> bool:
    """Whether a database's address is a path. A mistyped URL must not become a file's name."""
    return not (_LIKE_A_URL.match(address) or _CONNECTION_STRING.search(address))


def passwords_in(text: str) -> set[str]:
    """The passwords in a text, each both as written and with its escapes and quotes removed."""
    found: set[str] = {*_IN_GO_DSN.findall(text), *_IN_ORACLE_URL.findall(text)}
    for pattern in _IN_PROPERTIES:
        for written in pattern.findall(text):
            found |= _without_quotes(written)
    for written in _IN_URL.findall(text) + _IN_DATABASE_URL.findall(text):
        found |= {written, unquote(written)}
    for written in _IN_QUERY.findall(text):
        found |= {written, unquote(written), unquote_plus(written)}
    for written in _IN_KEYWORDS.findall(text):
        found.add(re.sub(r"(?s)\\(.)", r"\1", re.sub(r"(?s)^'(.*)'$", r"\1", written)))
    return found - {""}


def _without_quotes(written: str) -> set[str]:
    """A value without its quotes or braces, inside which the closing character is doubled."""
    if not re.fullmatch(_QUOTED, written):
        return {written}
    inner, closing = written[1:-1], written[-1]
    return {inner, inner.replace(closing * 2, closing)}
