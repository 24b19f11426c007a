import asyncio
import gzip
import logging
import socket
import threading
import time
import traceback
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from queuety.errors import BadArgument
from queuety.steps import http
from queuety.steps.exchange import MAX_BODY_BYTES
from queuety.steps.failures import BadResponse, HttpRejected, HttpUnavailable


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(
            SimpleNamespace(
                line=f"{self.command} {self.path}",
                headers=self.headers,
                body=body,
                peer=self.client_address,
            )
        )
        status, headers, content = self.server.answer
        self.send_response_only(status)
        for header in {**headers, "content-length": len(content)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    servers = []

    def start(status=200, headers=None, content=b""):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
        server.answer, server.seen = (status, headers or {}, content), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def silent(serve):
    """A port of our own, on which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"http://127.0.0.1:{held.getsockname()[1]}"


def call(url, **options):
    return asyncio.run(http(url, **options))


@pytest.mark.parametrize(
    ("media_type", "content", "body"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": [1]}', {"a": [1]}),
        ("Application/Problem+JSON; charset=utf-8", b"[]", []),
        ("application/json", b"", ""),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/plain", b"[1]", "[1]"),
        ("text/csv", b"\xef\xbb\xbfid,name", "id,name"),
    ],
)
def test_the_body_follows_its_type(serve, media_type, content, body):
    result = call(serve(201, {"Content-Type": media_type}, content).url)
    assert (result["status"], result["body"]) == (201, body)
    assert result["headers"]["content-type"] == media_type


@pytest.mark.parametrize(
    ("options", "line", "body"),
    [
        ({"params": {"q": "a&b", "n": [1, 2]}}, "GET /?k=v&q=a%26b&n=1&n=2", b""),
        ({"json": []}, "POST /?k=v", b"[]"),
        ({"form": {"a": "b c"}}, "POST /?k=v", b"a=b+c"),
        ({"method": "put", "body": "é"}, "PUT /?k=v", "é".encode()),
    ],
)
def test_what_is_sent(serve, options, line, body):
    server = serve()
    call(f"{server.url}/?k=v", headers={"X-Count": 3}, **options)
    (seen,) = server.seen
    assert (seen.line, seen.body, seen.headers["x-count"]) == (line, body, "3")


def test_attempts_of_one_step_share_an_idempotency_key(serve):
    server = serve()
    for key, headers in [("a", {}), ("a", {}), ("b", {}), ("b", {"Idempotency-Key": "mine"})]:
        call(server.url, json={}, headers=headers, ctx=SimpleNamespace(key=key))
    first, retry, other, own = (seen.headers.get_all("idempotency-key") for seen in server.seen)
    assert first == retry != other
    assert own == ["mine"]


def test_steps_share_a_connection_but_no_cookies(serve):
    server = serve(headers={"set-cookie": "session=1"})

    async def twice():
        await http(server.url)
        await http(server.url)

    asyncio.run(twice())
    assert server.seen[0].peer == server.seen[1].peer
    assert "cookie" not in server.seen[1].headers


@pytest.mark.parametrize("status", [400, 401, 404, 408, 422, 429, 500, 503])
def test_which_statuses_are_retried(serve, status):
    error = HttpUnavailable if status in (408, 429, 500, 503) else HttpRejected
    with pytest.raises(error, match=f"answered {status} .*: the reason"):
        call(serve(status, content=b"the\nreason").url)


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0), ("nan", 0), ("9" * 400, 86400)]
)
def test_retry_after_in_seconds(serve, header, seconds):
    with pytest.raises(HttpUnavailable) as raised:
        call(serve(429, {"retry-after": header}).url)
    assert raised.value.retry_after == seconds


def test_retry_after_as_a_date(serve):
    with pytest.raises(HttpUnavailable) as raised:
        call(serve(503, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}).url)
    assert 3000 < raised.value.retry_after <= 3600


def test_a_refused_connection_is_retried(silent):
    with pytest.raises(HttpUnavailable, match="ConnectError"):
        call(silent[1])


def test_a_server_that_never_answers(silent):
    held, url = silent
    held.listen()
    with pytest.raises(HttpUnavailable, match="took over 50ms"):
        call(url, timeout="50ms")


def test_no_credential_shows_in_an_error_or_the_log(serve, caplog):
    caplog.set_level(logging.INFO)
    secrets = ["pw1", "in-the-path", "in/the/query-1", "in-a-header"]
    server = serve(401, content=f"refused {secrets[:2]} {secrets[3]}".encode())
    url = server.url.replace("//", f"//me:{secrets[0]}@") + f"/{secrets[1]}?key={secrets[2]}"
    with pytest.raises(HttpRejected, match="refused") as raised:
        call(url, headers={"x-key": f"Bearer {secrets[3]}"})
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "answered 401" in caplog.text
    assert [secret for secret in secrets if secret in shown] == []


def test_a_redirect_to_another_site_carries_no_key(serve):
    other = serve(content=b"moved here")
    first = serve(302, {"location": other.url})
    assert call(first.url, headers={"X-Key": "k"})["body"] == "moved here"
    assert "x-key" not in other.seen[0].headers


def test_endless_redirects(serve):
    server = serve(307, {"location": "/"})
    with pytest.raises(BadResponse, match="redirected over 10 times"):
        call(server.url, headers={"X-Key": "k"})
    assert server.seen[-1].headers["x-key"] == "k"


def test_the_size_limit_counts_unpacked_bytes(serve):
    def packed(size):
        return serve(200, {"content-encoding": "gzip"}, gzip.compress(b"x" * size)).url

    assert len(call(packed(MAX_BODY_BYTES))["body"]) == MAX_BODY_BYTES
    with pytest.raises(BadResponse, match="over 10 MiB"):
        call(packed(MAX_BODY_BYTES + 1))


def test_a_body_that_is_packed_twice_is_refused(serve):
    server = serve(200, {"content-encoding": "gzip, gzip"}, gzip.compress(gzip.compress(b"x")))
    with pytest.raises(BadResponse, match="packed twice"):
        call(server.url)


def test_a_charset_that_is_not_for_text_is_refused(serve):
    with pytest.raises(BadResponse, match="nor text"):
        call(serve(200, {"content-type": "text/plain; charset=hex"}, b"00").url)


@pytest.mark.parametrize("media_type", ["image/png", "application/json"])
def test_a_body_that_the_state_cannot_hold(serve, media_type):
    with pytest.raises(BadResponse, match=media_type):
        call(serve(200, {"content-type": media_type}, b"\x89PNG").url)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "no-scheme/path"}, "not an HTTP address"),
        ({"url": "http://"}, "not an HTTP address"),
        ({"url": None}, "`url`"),
        ({"headers": {"x": "a\r\nb: c"}}, "one line"),
        ({"headers": {"x: y": ""}}, "one word"),
        ({"method": "GET /"}, "`method`"),
        ({"json": {}, "body": ""}, "only one"),
        ({"params": {"a": {}}}, "`params`"),
        ({"timeout": "soon"}, "not a duration"),
    ],
)
def test_bad_options_send_nothing(serve, options, message):
    server = serve()
    with pytest.raises(BadArgument, match=message):
        call(**{"url": server.url, **options})
    assert server.seen == []
