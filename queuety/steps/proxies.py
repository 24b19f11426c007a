"""Which proxy a request goes through. httpx's own reading of `NO_PROXY` knows no networks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network

import httpx

_DEFAULT_PORTS = {"http": 80, "https": 443}
# An IPv6 address has a port only if it is in brackets, so without them it is all host.
_ENTRY = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?P<host>\[.*](?:/\d+)?|[^:]*|.*)(?::(?P<port>\d+))?/?"
)


def proxy_for(url: httpx.URL, proxies: Mapping[str, str]) -> str | None:
    """The proxy for a URL, if any. `proxies` is what `urllib.request.getproxies` gives."""
    proxy = proxies.get(url.scheme) or proxies.get("all")
    exceptions = re.findall(r"[^\s,;]+", proxies.get("no", "").lower())
    if not proxy or any(_covers(entry, url) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: httpx.URL) -> bool:
    parts = _ENTRY.fullmatch(entry)
    return (
        parts is not None
        and parts["scheme"] in (None, "all", url.scheme)
        and parts["port"] in (None, str(url.port or _DEFAULT_PORTS[url.scheme]))
        and any(
            _covers_host(re.sub(r"[\[\]]|/$", "", parts["host"]), host)
            for host in {url.host, url.raw_host.decode()}
        )
    )


def _covers_host(pattern: str, host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(pattern, strict=False)
    domain, name = pattern.strip("."), host.rstrip(".")
    return fnmatchcase(name, domain) or (
        not name.replace(".", "").isdigit() and fnmatchcase(name, f"*.{domain}")
    )
