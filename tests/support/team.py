"""A shared server, in this process, with one member of each role."""

from contextlib import closing, contextmanager
from dataclasses import dataclass

from fastapi.testclient import TestClient

from pairsift.jobs.manager import JobManager
from pairsift.store import team
from pairsift.store.workspace import Workspace
from pairsift.web.security.config import SecurityConfig, build_login_url
from support.server import create_owner_app, serve_in_thread


def create_members(workspace):
    """Create one member per role, and return their tokens by role."""
    return {
        "owner": team.ensure_owner(workspace, "tester"),
        "curator": team.add_member(workspace, "Li Na", "curator", "tester"),
        "viewer": team.add_member(workspace, "Omar", "viewer", "tester"),
    }


def make_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def open_team_client(workspace, base_url="http://lab.example", **security_options):
    with closing(JobManager(workspace)) as job_manager:
        app = create_owner_app(workspace, job_manager, SecurityConfig(**{"requires_login": True} | security_options))
        with TestClient(app, base_url=base_url, follow_redirects=False) as client:
            yield client


@dataclass
class TeamServer:
    workspace: Workspace
    address: str

    def create_login_url(self, name, role="curator"):
        """Add the member and return their sign-in link."""
        if role == "owner":
            return build_login_url(self.address, team.ensure_owner(self.workspace, name))
        return build_login_url(self.address, team.add_member(self.workspace, name, role, "tester"))

    @contextmanager
    def open_tab(self, browser, name, role="curator"):
        """Yield a signed-in page in a new browser context."""
        with browser.new_context(base_url=self.address, viewport={"width": 1440, "height": 900}) as context:
            tab = context.new_page()
            tab.set_default_timeout(20_000)
            tab.goto(self.create_login_url(name, role))
            tab.wait_for_url(f"{self.address}/")
            yield tab


@contextmanager
def serve_team(workspace):
    with serve_in_thread(workspace, SecurityConfig(requires_login=True)) as address:
        yield TeamServer(workspace, address)
