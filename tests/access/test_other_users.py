"""With default settings, only the OS user who started the server is admitted without a token."""

import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing

import httpx2
import pytest
from fastapi.testclient import TestClient

from pairsift.jobs.manager import JobManager
from pairsift.web.app import create_app
from pairsift.web.security import http_protocol, peer_uid
from pairsift.web.security.config import SecurityConfig
from support import data
from support.processes import start_server_process
from support.server import serve_in_thread
from support.team import make_auth_header

OTHER_UID = 65534
VETO = json.dumps({"row": 0, "action": "veto"})

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires sock_diag")
requires_root = pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("curl"), reason="requires root and curl")


def get_curl_status(url, *arguments, uid=None):
    command = ["curl", "-q", "-sg", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *arguments, url]
    return int(subprocess.run(command, user=uid, cwd="/", check=True, capture_output=True).stdout)


def skip_without_ipv6(*hosts):
    if any(":" in host for host in hosts):
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("requires IPv6")


@requires_root
def test_other_os_user_cannot_read_or_write(workspace, import_dataset):
    import_dataset(data.make_pairs(1))
    screenshot = next(workspace.screenshots.list_files()).name
    with start_server_process(workspace.root) as server:
        token_path = workspace.root / f"token-{server.port}"
        token = token_path.read_text()
        assert token not in server.startup_output
        assert token_path.stat().st_mode & 0o777 == 0o600
        for path in ("/", "/api/datasets", "/api/datasets/set/pairs/0", f"/screenshots/{screenshot}"):
            assert get_curl_status(server.address + path, uid=OTHER_UID) == 401
        decision = f"{server.address}/api/datasets/set/decisions", "-H", "Content-Type: application/json", "-d", VETO
        assert get_curl_status(*decision, uid=OTHER_UID) == 401
        assert workspace.fetch_rows("SELECT count(*) FROM decision") == [(0,)]
        assert get_curl_status(*decision) in (200, 201)
        assert workspace.fetch_rows("SELECT count(*) FROM decision") == [(1,)]
        assert get_curl_status(f"{server.address}/api/me", "-H", f"Authorization: Bearer {token}", uid=OTHER_UID) == 200
        server.process.terminate()
        server.process.wait()
    assert not token_path.exists()


@requires_root
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_peer_uid_is_not_shared_between_connections(workspace, host):
    skip_without_ipv6(host)
    with serve_in_thread(workspace, host=host) as address, httpx2.Client(base_url=address, trust_env=False) as owner:
        assert owner.get("/api/me").json() == {"name": "tester", "role": "owner"}
        assert get_curl_status(f"{address}/api/me", uid=OTHER_UID) == 401
        assert owner.get("/api/me").status_code == 200


def test_uid_is_looked_up_once_per_connection(server_url, monkeypatch):
    lookups = []
    monkeypatch.setattr(
        http_protocol, "get_peer_uid", lambda *addresses: lookups.append(addresses) or peer_uid.get_peer_uid(*addresses)
    )
    with httpx2.Client(base_url=server_url, trust_env=False) as client:
        assert [client.get("/api/me").status_code for _ in range(3)] == [200] * 3
    assert len(lookups) == 1


@pytest.mark.parametrize(
    ("server_host", "client_host"),
    [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::ffff:127.0.0.1", "127.0.0.1")],
)
def test_only_an_open_client_socket_has_a_uid(server_host, client_host):
    skip_without_ipv6(server_host, client_host)
    is_ipv6 = ":" in server_host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with (
        socket.create_server((server_host, 0), family=family, dualstack_ipv6=is_ipv6) as listener,
        socket.create_connection((client_host, listener.getsockname()[1])) as client,
        listener.accept()[0] as connection,
    ):
        addresses = connection.getpeername()[:2], connection.getsockname()[:2]
        assert peer_uid.get_peer_uid(*addresses) == os.geteuid()
        client.shutdown(socket.SHUT_WR)  # as a tunnel does at the end of its input
        assert peer_uid.get_peer_uid(*addresses) == os.geteuid()
        client.close()
        assert peer_uid.get_peer_uid(*addresses) is None


def test_peer_uid_ignores_listener_on_reset_client_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            client_address = client.getsockname()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert peer_uid.get_peer_uid(client_address, listener.getsockname()) is None
        with socket.create_server(client_address):
            assert peer_uid.get_peer_uid(client_address, listener.getsockname()) is None


def test_unidentified_connection_requires_session_token(workspace, tokens):
    security = SecurityConfig()
    with (
        closing(JobManager(workspace)) as job_manager,
        TestClient(create_app(workspace, job_manager, security), base_url="http://localhost") as client,
    ):
        assert "token-PORT" in client.get("/api/me").json()["detail"]
        for token in (SecurityConfig().session_token, tokens["viewer"], "", "é"):
            assert client.post("/login", json={"token": token}).status_code == 401
        assert client.get("/api/me", headers=make_auth_header(tokens["viewer"])).status_code == 401
        assert client.post("/login", json={"token": security.session_token}).is_success
        assert client.get("/api/me").json() == {"name": "tester", "role": "owner"}


def test_browser_login_without_peer_uid_omits_token_from_command_line(workspace, import_dataset, browser, tmp_path):
    import_dataset(data.make_pairs(1))
    # An unknown netlink protocol fails as a kernel without sock_diag does.
    (tmp_path / "sitecustomize.py").write_text(
        "from pairsift.web.security import peer_uid\npeer_uid.NETLINK_SOCK_DIAG = 999\n"
    )
    launcher, arguments_path = tmp_path / "launcher", tmp_path / "arguments"
    launcher.write_text(
        f'#!/bin/sh\necho "$1" > {arguments_path}.partial\nmv {arguments_path}.partial {arguments_path}\n'
    )
    launcher.chmod(0o700)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "BROWSER": str(launcher), "TMPDIR": str(tmp_path)}
    with start_server_process(workspace.root, "--browser", env=environment) as server, browser.new_page() as tab:
        (token,) = re.findall(r"#token=(\S+)", server.startup_output)
        assert httpx2.get(f"{server.address}/api/me", trust_env=False, timeout=60).status_code == 401
        deadline = time.monotonic() + 30
        while not arguments_path.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        opened_url = arguments_path.read_text().strip()
        assert token not in opened_url
        (redirect_path,) = tmp_path.glob("pairsift-*/open.html")
        assert redirect_path.parent.stat().st_mode & 0o777 == 0o700
        tab.goto(opened_url, wait_until="commit")
        tab.wait_for_selector("#stage")
        assert tab.url.startswith(f"{server.address}/datasets/set/")
        assert token not in tab.url
