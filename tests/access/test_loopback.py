import re
import socket
from urllib.parse import urlsplit

import pytest

from pairsift.errors import UserError
from pairsift.web.security.config import resolve_security_config
from support import data

VETO = {"row": 0, "action": "veto"}


def test_loopback_server_requires_no_login(client):
    assert client.get("/api/me").json() == {"name": "tester", "role": "owner"}
    assert "You are working alone" in client.get("/team").text
    assert "set-cookie" not in client.get("/").headers


@pytest.mark.parametrize("host", ["rebound.example", "localhost.rebound.example", "127.0.0.1.example:8000", "[", ""])
def test_dns_rebinding_host_is_rejected(client, host):
    assert client.get("/api/datasets", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_cross_site_reads_and_writes_are_rejected(client, import_dataset, headers):
    import_dataset(data.make_pairs(1))
    posted_form = headers | {"Sec-Fetch-Mode": "navigate"}
    assert client.post("/api/datasets/set/decisions", json=VETO, headers=posted_form).status_code == 403
    assert client.get("/api/datasets", headers=headers).status_code == 403
    assert client.get("/api/decisions").json() == []


def test_cross_site_navigation_is_allowed_but_framing_is_not(client):
    response = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})
    assert response.is_success
    policy = response.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_proxy_headers_are_rejected_without_login(client, header):
    assert "--public-url" in client.get("/api/datasets", headers={header: "anyone"}).json()["detail"]


@pytest.mark.parametrize("client_headers", [{"Host": "rebound.example"}, {"Via": "proxy"}])
def test_rejected_client_can_load_only_static_assets(client, client_headers):
    page = client_headers | {"Accept": "text/html"}
    assets = re.findall(r'"(/static/[^"]+)"', client.get("/", headers=page).text)
    assert {client.get(asset, headers=client_headers).status_code for asset in assets} == {200}
    for path in ("/static/absent", "/static/%2e%2e/api/me", "/static/%2e%2e/pyproject.toml"):
        response = client.get(path, headers=page)
        assert (response.status_code, "tester" in response.text) == (404, False)
    assert client.post("/static/logo.svg", headers=client_headers).status_code == 405


def test_http_1_0_request_is_rejected_as_proxied(server_url):
    with socket.create_connection(("127.0.0.1", urlsplit(server_url).port)) as connection:
        connection.sendall(b"GET /api/datasets HTTP/1.0\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 403"


def test_non_loopback_host_requires_login(tmp_path):
    assert resolve_security_config(tmp_path, False, None, None, []).requires_login
    assert not resolve_security_config(tmp_path, True, None, None, []).requires_login
    with pytest.raises(UserError, match="requires the login"):
        resolve_security_config(tmp_path, False, False, None, [])


def test_public_url_persists_across_restarts(tmp_path):
    resolve_security_config(tmp_path, True, None, "https://lab.example/sift/", [])
    restarted = resolve_security_config(tmp_path, True, None, None, [])
    assert (restarted.requires_login, restarted.root_path, restarted.allowed_directories) == (True, "/sift", ())
    resolve_security_config(tmp_path, True, False, None, [])
    assert not resolve_security_config(tmp_path, True, None, None, []).requires_login


@pytest.mark.parametrize("url", ["lab.example", "ftp://lab.example", "https://lab.example/a b", "https://a/../b"])
def test_invalid_public_url_is_rejected(tmp_path, url):
    with pytest.raises(UserError, match="Write it as"):
        resolve_security_config(tmp_path, True, None, url, [])
    assert not list(tmp_path.iterdir())
