import pytest

from support import team


@pytest.fixture
def tokens(workspace):
    return team.create_members(workspace)


@pytest.fixture
def role_headers(tokens):
    """The Authorization header of each role."""
    return {name: team.make_auth_header(token) for name, token in tokens.items()}


@pytest.fixture
def team_client(workspace, tokens):
    with team.open_team_client(workspace) as client:
        yield client
