import re

import pytest
from fastapi.routing import iter_route_contexts

from pairsift.web.security import permissions
from support import data, team

DECISIONS_URL = "/api/datasets/set/decisions"


def list_routes(app):
    routes = {f"{method} {route.path}" for route in iter_route_contexts(app.routes) for method in route.methods or ()}
    return sorted(route for route in routes if not route.startswith("HEAD"))


def send_request(client, route, headers=None):
    method, path = route.split()
    return client.request(method, re.sub(r"\{[^}]+\}", "1", path), headers=headers)


def test_every_route_requires_token_except_health_and_login(team_client):
    routes = list_routes(team_client.app)
    assert len(routes) > 40
    for headers in (None, team.make_auth_header("guessed")):
        allowed_routes = {route for route in routes if send_request(team_client, route, headers).status_code != 401}
        assert allowed_routes == {"GET /healthz", "GET /login", "POST /login"}


def test_write_routes_reject_unlisted_roles(team_client, role_headers):
    write_routes = {route for route in list_routes(team_client.app) if not route.startswith("GET")} - {"POST /login"}

    def find_allowed_routes(name):
        return {
            route for route in write_routes if send_request(team_client, route, role_headers[name]).status_code != 403
        }

    assert find_allowed_routes("viewer") == set(permissions.VIEWER_ROUTES)
    assert find_allowed_routes("curator") == {*permissions.VIEWER_ROUTES, *permissions.CURATOR_ROUTES}
    assert find_allowed_routes("owner") == write_routes
    owner_route_pattern = re.compile(
        r"/(imports|uploads|members|jobs|pairings$)|(DELETE|PATCH) /api/datasets/\{name\}$"
    )
    assert not list(filter(owner_route_pattern.search, find_allowed_routes("curator")))


def test_unlisted_write_route_requires_owner(team_client, role_headers):
    team_client.app.post("/api/novelty")(lambda: "done")
    statuses = {
        name: team_client.post("/api/novelty", headers=headers).status_code for name, headers in role_headers.items()
    }
    assert statuses == {"owner": 200, "curator": 403, "viewer": 403}


def test_decision_is_attributed_to_authenticated_user(team_client, role_headers, import_dataset):
    import_dataset(data.make_pairs(2))
    veto = {"row": 0, "action": "veto"}
    assert team_client.post(DECISIONS_URL, json=veto, headers=role_headers["viewer"]).status_code == 403
    assert team_client.post(DECISIONS_URL, json=veto, headers=role_headers["curator"]).json()["curator"] == "Li Na"
    assert [item["curator"] for item in team_client.get("/api/decisions", headers=role_headers["viewer"]).json()] == [
        "Li Na"
    ]
    assert team_client.post("/api/datasets/set/exports/preview", headers=role_headers["viewer"]).json()["rows"] == 1


@pytest.mark.parametrize(
    "request_options",
    [
        {"json": {"tokenizer": "Qwen/Qwen3-VL-4B-Instruct"}},
        {"json": {"recipe": {"deeper": [{"model": "gpt2"}]}}},
        {"content": '{"token\\u0069zer": "gpt2"}'.encode("utf-16")},
        {"data": {"tokenizer": ["gpt2", ""]}},
        {"data": {"tokenizer": "gpt2"}, "files": {"other": b""}},
        {"params": {"reference": "gpt2"}},
    ],
)
def test_only_the_owner_names_a_tokenizer_or_model(team_client, role_headers, request_options):
    response = team_client.post("/datasets/set/export", headers=role_headers["curator"], **request_options)
    assert response.status_code == 403
    assert "Only the owner may name" in response.json()["detail"]


def test_curator_may_leave_the_tokenizer_field_empty(team_client, role_headers, import_dataset):
    import_dataset(data.make_pairs(2))
    assert team_client.post("/datasets/set/export", headers=role_headers["curator"], data={"tokenizer": " "}).is_success


@pytest.mark.parametrize("login", [True, False])
def test_model_path_outside_allowed_directories_is_rejected(
    workspace, role_headers, import_dataset, tmp_path, monkeypatch, login
):
    import_dataset(data.make_pairs(1))
    allowed, secret = tmp_path / "allowed", tmp_path / "allowed-not" / "secret"
    (allowed / "inside").mkdir(parents=True)
    secret.mkdir(parents=True)
    (allowed / "link").symlink_to(secret)
    monkeypatch.chdir(tmp_path)
    outside = [secret, f" {secret}", allowed / "link", allowed / "../allowed-not", "allowed-not/secret", "~", "a\0b"]
    with team.open_team_client(
        workspace, "http://localhost", requires_login=login, allowed_directories=(allowed,)
    ) as client:

        def send_tokenizer(directory, method="PATCH", path="/api/datasets/set"):
            return client.request(method, path, json={"tokenizer": str(directory)}, headers=role_headers["owner"])

        for directory in outside:
            assert "PAIRSIFT_ALLOW" in send_tokenizer(directory).json()["detail"]
            assert send_tokenizer(directory, "POST", "/api/datasets/set/exports").status_code == 403
        assert send_tokenizer(allowed / "inside").json()["tokenizer"] == str(allowed / "inside")
        assert send_tokenizer("Qwen/Qwen3-VL-4B-Instruct").is_success
