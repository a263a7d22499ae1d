import pytest

from support.judge import make_task_pair, serve_endpoint


@pytest.fixture
def endpoint():
    with serve_endpoint() as server:
        yield server


@pytest.fixture
def dataset(import_dataset):
    """Three pairs. The endpoint doubts row 2."""
    return import_dataset(list(map(make_task_pair, ("First", "Second", "Wrong"))))


@pytest.fixture
def run_judge(run_cli, endpoint):
    return lambda *arguments: run_cli("judge", "--base-url", endpoint.url, "--model", "critic", *arguments)
