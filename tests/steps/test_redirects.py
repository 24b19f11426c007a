import asyncio
from types import SimpleNamespace

import httpx
import pytest

from queuety.steps import http
from queuety.steps.failures import BadResponse, HttpRejected
from queuety.steps.outgoing import OutgoingRequest
from queuety.steps.redirects import redirected

READS, WRITES = ["GET", "HEAD", "OPTIONS"], ["POST", "PUT", "PATCH", "DELETE"]


def call(url, **options):
    return asyncio.run(http(url, **options))


def to(status, location="/new"):
    return [(status, {"location": location}, b"")]


@pytest.mark.parametrize("method", READS)
@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_read_is_repeated_at_the_new_address(serve, method, status):
    server = serve(first=to(status, "../c?d=1"))
    assert call(f"{server.url}/x/a/b?old=1", method=method)["status"] == 200
    assert server.seen[1].line == f"{method} /x/c?d=1"


@pytest.mark.parametrize("method", WRITES)
@pytest.mark.parametrize("status", [301, 307, 308])
def test_a_write_arrives_whole_at_the_new_address(serve, method, status):
    server = serve(201, first=to(status))
    assert call(server.url, method=method, json=[status])["status"] == 201
    _, seen = server.seen
    assert (seen.line, seen.body) == (f"{method} /new", b"[%d]" % status)
    assert seen.headers["content-type"] == "application/json"


@pytest.mark.parametrize("method", WRITES)
def test_a_write_that_is_answered_302_fails_and_is_not_repeated(serve, method):
    server = serve(first=to(302))
    with pytest.raises(BadResponse, match=r"302 Found.* doesn't say whether the write was made"):
        call(server.url, method=method, body="x")
    assert len(server.seen) == 1


@pytest.mark.parametrize("method", READS + WRITES)
def test_a_303_is_followed_by_a_read_with_nothing_of_the_body(serve, method):
    server = serve(first=to(303))
    headers = {"Content-Language": "de", "X-Key": "k"}
    call(server.url, method=method, json={}, headers=headers, ctx=SimpleNamespace(key="a"))
    _, seen = server.seen
    assert (seen.line, seen.body) == ("HEAD /new" if method == "HEAD" else "GET /new", b"")
    assert [name for name in seen.headers if name.lower().startswith(("content", "idem"))] == []
    assert seen.headers["x-key"] == "k"


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_needs_a_location(serve, method, status):
    with pytest.raises(BadResponse, match=f"answered {status} .* no HTTP address as its Location"):
        call(serve(status).url, method=method)


@pytest.mark.parametrize(
    "headers",
    [
        {"location": ""},
        {"location": "ftp://127.0.0.1/x"},
        {"location": "mailto:me"},
        {"location": "http://"},
        {"location": "http://127.0.0.1:99999/"},
        {"location": "http://127.0.0.1:port/"},
        {"location": "//[::1"},
        {"location": "/a", "Location": "/b"},
    ],
)
def test_a_location_that_is_no_http_address(serve, headers):
    server = serve(307, headers)
    with pytest.raises(BadResponse, match="no HTTP address as its Location"):
        call(server.url)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("method", "status"), [("GET", 300), ("POST", 300), ("PUT", 304), ("GET", 305), ("POST", 399)]
)
def test_any_other_3xx_is_no_success(serve, method, status):
    with pytest.raises(BadResponse, match=f"answered {status}.*not a redirect to follow"):
        call(serve(first=to(status)).url, method=method)


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_304_answers_a_conditional_read(serve, method):
    server = serve(304, {"etag": '"1"', "content-type": "application/json"})
    result = call(server.url, method=method, headers={"If-None-Match": '"1"'})
    assert (result["status"], result["headers"]["etag"], result["body"]) == (304, '"1"', "")


def test_ten_redirects_are_followed_and_no_more(serve):
    assert call(serve(content=b"end", first=to(308) * 10).url)["body"] == "end"
    with pytest.raises(BadResponse, match="over 10 times"):
        call(serve(first=to(308) * 11).url)


def test_the_same_site_gets_the_cookie_and_the_password(serve):
    server = serve()
    server.first = to(302) + to(301, f"{server.url}/absolute")
    call(server.url.replace("//", "//me:p%40ss@"), headers={"Cookie": "a=1"})
    sent = [(seen.headers["cookie"], seen.headers["authorization"]) for seen in server.seen]
    assert sent == [("a=1", "Basic bWU6cEBzcw==")] * 3


def test_another_site_gets_three_headers_and_our_idempotency_key(serve):
    first = serve()
    other = serve(first=to(307, first.url))
    first.first = to(307, other.url)
    public = {"accept": "a/b", "content-type": "c/d", "user-agent": "e"}
    headers = {**public, "Cookie": "a=1", "X-Key": "k", "Host": "first"}
    url = first.url.replace("//", "//me:pw@")
    call(url, body="data", headers=headers, ctx=SimpleNamespace(key="a"))
    (seen,), (original, back) = other.seen, first.seen
    assert {name.lower(): value for name, value in seen.headers.items()} == {
        **public,
        "host": other.url.removeprefix("http://"),
        "accept-encoding": "gzip, deflate",
        "content-length": "4",
        "idempotency-key": original.headers["idempotency-key"],
    }
    assert (back.headers["x-key"], back.headers["authorization"]) == (None, None)


@pytest.mark.parametrize("name", ["if-match", "content-encoding", "content-range"])
def test_a_write_is_not_sent_on_without_a_header_that_changes_its_meaning(serve, name):
    other = serve()
    with pytest.raises(BadResponse, match=f"would lack the header {name}"):
        call(serve(first=to(307, other.url)).url, method="PUT", body="x", headers={name: "v"})
    assert other.seen == []


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("http://a.test", "https://a.test", True),
        ("https://a.test", "https://A.test:443", True),
        ("https://a.test", "http://a.test", False),
        ("https://a.test", "https://b.a.test", False),
    ],
)
def test_which_addresses_are_the_same_site(old, new, kept):
    request = OutgoingRequest("GET", httpx.URL(old), {"cookie": "a=1"})
    following = redirected(request, httpx.Response(301, headers={"location": new}))
    assert following.headers == ({"cookie": "a=1"} if kept else {})


def test_only_a_read_goes_from_https_to_http(serve):
    plain = serve(content=b"plain")
    secure = serve(307, {"location": plain.url}, tls=True)
    with pytest.raises(BadResponse, match="would not be encrypted"):
        call(secure.url, json={"card": 1})
    assert call(secure.url, headers={"X-Key": "k"})["body"] == "plain"
    assert [(seen.line, seen.headers["x-key"]) for seen in plain.seen] == [("GET /", None)]


def test_an_error_after_a_redirect_masks_the_first_request_too(serve):
    other = serve(403, content=b"bad first-signature")
    with pytest.raises(HttpRejected, match=r": bad \*\*\*$"):
        call(serve(first=to(302, other.url)).url, params={"sig": "first-signature"})


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_another_site_gets_the_steps_own_idempotency_key(serve, method):
    other = serve()
    url, headers = serve(first=to(307, other.url)).url, {"Idempotency-Key": "mine"}
    call(url, method=method, json=1, headers=headers, ctx=SimpleNamespace(key="a"))
    assert other.seen[0].headers.get_all("idempotency-key") == ["mine"]
