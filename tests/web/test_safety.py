import asyncio
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI

from queuety import QueuetyError, web
from queuety.web import access, create_app

TOKEN = "correct horse"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BROWSER = {"Accept": "text/html"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "queue.example"])
@pytest.mark.parametrize("token", [None, ""])
def test_only_loopback_is_served_without_a_token(local_project, host, token):
    # With no such port, nothing would listen even if the check were gone.
    with pytest.raises(QueuetyError, match="needs a token"):
        web.serve(local_project.q, host=host, port=-1, token=token)


def test_a_port_in_use_is_explained(local_project):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(QueuetyError, match="Choose another"),
    ):
        web.serve(local_project.q, port=taken.getsockname()[1])


def test_serve_listens_on_loopback_until_it_is_interrupted(tmp_path):
    code = "import queuety.web; queuety.web.serve(queuety.Queuety('none.db'), port=0)"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            for path in ("/", "/runs", "/definitions", "/api/status", "/metrics"):
                assert httpx.get(url + path, trust_env=False).status_code == 200
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(), server.stderr.read()) == (0, "")
    assert not (tmp_path / "none.db").exists()


def test_requests_from_elsewhere_are_refused(site, http):
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.example:80"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "127.0.0.1"},
    ):
        assert http.get("/api/runs", headers=headers).status_code == 403, headers
        assert http.post("/definitions/review/runs", headers=headers).status_code == 403, headers
    assert site.q.list_runs() == []


def test_own_pages_and_followed_links_are_served(http):
    for headers in (
        {"Host": "LOCALHOST:9000"},
        {"Host": "[::1]:9000"},
        {"Origin": str(http.base_url).rstrip("/")},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        response = http.get("/", headers=headers)
        assert response.status_code == 200, headers
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_the_token_guards_pages_and_api_alike(site, serve):
    http = serve(create_app(site.q, TOKEN, allowed_hosts=["queue.example"]))
    for path in ("/", "/runs", "/api/runs", "/metrics", "/openapi.json", "/api/openapi.json"):
        assert http.get(path).status_code == 401
        assert http.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert http.get(path, headers=BEARER).status_code == 200
    assert http.get("/", headers={**BEARER, "Host": "queue.example:8443"}).status_code == 200
    assert http.get("/", headers={**BEARER, "Host": "other.example"}).status_code == 403
    assert http.get("/static/%2E%2E/access.py").status_code == 404


def test_signing_in_sets_a_cookie_that_expires(site, serve, monkeypatch):
    http = serve(create_app(site.q, TOKEN))
    assert 'value="/runs?status=failed"' in http.get("/runs?status=failed", headers=BROWSER).text
    assert http.post("/sign-in", data={"token": "wrong"}).status_code == 401
    signed = http.post("/sign-in", data={"token": TOKEN, "back": "//other.example"})
    assert signed.headers["location"] == "/"
    cookie = signed.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "horse" in cookie) == (
        True,
        True,
        False,
    )
    assert http.get("/runs").status_code == 200
    longer = {"Cookie": f"{access.COOKIE}=9{http.cookies[access.COOKIE]}"}
    assert http.get("/runs", headers=longer).status_code == 401

    http.post("/sign-out")
    assert http.get("/runs").status_code == 401
    monkeypatch.setattr(access, "SESSION_SECONDS", -1)
    http.post("/sign-in", data={"token": TOKEN})
    assert http.cookies[access.COOKIE]
    assert http.get("/runs").status_code == 401


def test_bodies_have_a_limit(site, serve):
    http = serve(create_app(site.q, max_body_bytes=100))
    for body in (b" " * 101, iter([b" " * 60] * 2)):
        response = http.post("/api/definitions/review/runs", content=body)
        assert response.status_code == 413
        assert "100 bytes" in response.text
    assert http.post("/api/definitions/review/runs", content=b" " * 100).status_code == 201


def mounted(q, **options):
    own = FastAPI()
    own.mount("/ops/flows", create_app(q, **options))
    return own


def test_mounted_it_keeps_to_its_prefix(site, serve):
    http = serve(mounted(site.q, token=TOKEN))
    signed = http.post("/ops/flows/sign-in", data={"token": TOKEN, "back": "/runs"})
    assert signed.headers["location"] == "/ops/flows/runs"
    assert "Path=/ops/flows" in signed.headers["set-cookie"]
    created = http.post("/ops/flows/api/runs", json={"name": "review", "key": "a/b"})
    assert http.get(created.headers["location"]).json()["idempotency_key"] == "a/b"
    assert http.get("/ops/flows/openapi.json").json()["servers"] == [{"url": "/ops/flows"}]
    for page in ("/", "/runs", "/runs/review:a%2Fb", "/definitions/greet", "/api"):
        links = re.findall(r'(?:href|src|action)="(/[^"]*)', http.get(f"/ops/flows{page}").text)
        assert {link[:11] for link in links} == {"/ops/flows/"}
    assert http.get("/ops/flows/static/page.js").status_code == 200


@pytest.mark.parametrize(
    ("options", "status"), [({}, 403), ({"token": TOKEN}, 200), ({"external_auth": True}, 200)]
)
def test_mounted_it_is_closed_to_other_machines_by_default(site, options, status):
    async def ask():  # in this process, with no socket
        transport = httpx.ASGITransport(mounted(site.q, **options), client=("192.0.2.7", 1))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get("http://localhost/ops/flows/api/runs", headers=BEARER)

    assert asyncio.run(ask()).status_code == status
