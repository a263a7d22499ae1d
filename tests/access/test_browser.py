import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from support import data
from support.pages import find_accessibility_violations
from support.processes import find_free_port, start_server_process
from support.team import make_auth_header, serve_team

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
requires_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@contextmanager
def run_nginx(directory, port, location):
    temp_directives = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log access.log; {temp_directives} server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            while not (directory / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.01)
            yield
        finally:
            process.terminate()


def test_owner_adds_and_revokes_curator_in_browser(browser, workspace):
    with serve_team(workspace) as team, team.open_tab(browser, "tester", "owner") as owner, browser.new_page() as ada:
        owner.goto("/team")
        owner.get_by_label("Name").fill("Ada")
        owner.get_by_role("button", name="Make a link").click()
        expect(owner.get_by_role("row", name="Ada")).to_be_visible()
        assert not find_accessibility_violations(owner, ["light"])

        ada.goto(owner.get_by_label("Link", exact=True).input_value())
        ada.wait_for_url(f"{team.address}/")
        assert ada.evaluate("document.cookie") == ""
        ada.goto(f"{team.address}/team")
        expect(ada.get_by_role("row", name="Ada")).to_contain_text("you")
        expect(ada.get_by_role("button", name="Revoke")).to_have_count(0)

        owner.on("dialog", lambda dialog: dialog.accept())
        owner.get_by_role("button", name="Revoke").click()
        expect(owner.get_by_role("row", name="Ada")).to_contain_text("Revoked")
        assert ada.reload().status == 401
        assert not find_accessibility_violations(ada, ["light"])
        ada.get_by_label("Your link").fill(team.create_login_url("Ada", "viewer"))
        ada.keyboard.press("Enter")
        expect(ada.get_by_role("row", name="Ada")).to_contain_text("Viewer")


def test_owner_saves_blind_fraction_and_viewer_reads_it(browser, workspace):
    with serve_team(workspace) as team, team.open_tab(browser, "tester", "owner") as owner:
        owner.goto("/team")
        owner.get_by_label("% of pairs").fill("20")
        owner.get_by_role("button", name="Save").click()
        expect(owner.locator("output")).to_have_text("Saved.")
        expect(owner.get_by_text("Read only")).to_have_count(0)
        with team.open_tab(browser, "Omar", "viewer") as viewer:
            viewer.goto("/team")
            expect(viewer.locator("main")).to_contain_text("20% of pairs")
            expect(viewer.get_by_text("Read only")).to_be_visible()


def test_non_loopback_server_prints_owner_link_once(workspace, import_dataset):
    import_dataset(data.make_pairs(1))
    with start_server_process(workspace.root, "--host", "0.0.0.0") as server:
        (token,) = re.findall(r"/login#token=(\S+)", server.startup_output)
        with httpx2.Client(base_url=server.address, trust_env=False, timeout=60) as client:
            assert client.get("/healthz").is_success
            assert client.get("/api/datasets").status_code == 401
            assert client.get("/api/datasets", headers=make_auth_header(token)).is_success
        server.process.terminate()
        assert server.process.stdout.read() == "Stopped.\n"


@requires_nginx
def test_documented_nginx_configuration_serves_sub_path(browser, workspace, import_dataset, tmp_path):
    import_dataset(data.make_pairs(2))
    port = find_free_port()
    public_url = f"http://127.0.0.1:{port}/pairsift"
    location = re.search(r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/team.md").read_text(), re.S)[1]
    with (
        start_server_process(workspace.root, "--public-url", public_url) as server,
        run_nginx(tmp_path, port, location.replace(":8000", f":{server.port}")),
        browser.new_page() as tab,
    ):
        assert tab.request.get(f"{public_url}/api/datasets").status == 401
        unexpected_urls = []
        tab.on(
            "response",
            lambda response: (
                (response.status >= 400 or not response.url.startswith(public_url))
                and unexpected_urls.append(response.url)
            ),
        )
        link = re.search(r"\S+#token=(\S+)", server.startup_output)
        tab.goto(link[0])
        tab.wait_for_url(f"{public_url}/")
        for page in ("", "/pairs", "/export", "/pairs/0"):
            tab.goto(f"{public_url}/datasets/set{page}")
        tab.wait_for_load_state("networkidle")
        with tab.expect_response("**/decisions") as decision_response:
            tab.keyboard.press("a")
        assert decision_response.value.json()["curator"] == "tester"
        assert not unexpected_urls
    assert link[1] not in (tmp_path / "access.log").read_text()


@requires_nginx
def test_server_without_login_rejects_default_nginx_proxy(server_url, tmp_path):
    port = find_free_port()
    with run_nginx(tmp_path, port, f"location / {{ proxy_pass {server_url}; }}"):
        response = httpx2.get(f"http://127.0.0.1:{port}/api/datasets", trust_env=False)
    assert response.status_code == 403
    assert "--public-url" in response.text
