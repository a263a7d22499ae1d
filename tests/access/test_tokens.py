from http.cookies import SimpleCookie

import pytest

from support import team


def parse_cookie(response):
    (cookie,) = SimpleCookie(response.headers["set-cookie"]).values()
    return cookie


def test_tokens_are_stored_hashed(workspace, tokens, team_client):
    stored = b"".join(path.read_bytes() for path in workspace.root.glob("*.sqlite*"))
    assert b"Li Na" in stored
    members_text = team_client.get("/api/members", headers=team.make_auth_header(tokens["owner"])).text
    assert not any(token.encode() in stored or token in members_text for token in tokens.values())


def test_login_sets_http_only_cookie(team_client, tokens):
    cookie = parse_cookie(team_client.post("/login", json={"token": tokens["curator"]}))
    assert (cookie["httponly"], cookie["samesite"], cookie["path"], cookie["secure"]) == (True, "lax", "/", "")
    assert team_client.get("/api/me").json() == {"name": "Li Na", "role": "curator"}
    assert team_client.get("/api/me", headers={"Authorization": "Basic cHJveHk6b3du"}).is_success
    team_client.post("/logout")
    assert team_client.get("/api/me").status_code == 401


def test_token_in_query_string_is_ignored(team_client, tokens):
    assert team_client.get("/api/me", params={"token": tokens["owner"]}).status_code == 401


def test_anonymous_user_sees_only_login_page(team_client):
    response = team_client.get("/team", headers={"Accept": "text/html"})
    assert response.status_code == 401
    assert "Sign in" in response.text
    assert "Li Na" not in response.text


def test_revocation_invalidates_cookie_and_bearer_token(team_client, tokens, role_headers, run_cli):
    team_client.post("/login", json={"token": tokens["curator"]})
    assert run_cli("team", "revoke", "Li Na").status == 0
    assert team_client.get("/api/me").status_code == 401
    assert team_client.get("/api/me", headers=role_headers["curator"]).status_code == 401
    assert "revoked" in team_client.post("/login", json={"token": tokens["curator"]}).json()["detail"]
    new_link = run_cli("team", "add", "Li Na", "--role", "viewer", "--json").json
    assert team_client.get("/api/me", headers=team.make_auth_header(new_link["token"])).json()["role"] == "viewer"


def test_token_renewal_invalidates_old_token_and_updates_owner_cookie(team_client, role_headers):
    renewed = team_client.post("/api/members/tester/link", headers=role_headers["owner"]).json()
    assert renewed["link"] == f"http://lab.example/login#token={renewed['token']}"
    assert team_client.get("/api/me", headers=role_headers["owner"]).status_code == 401
    assert team_client.get("/api/me").json()["role"] == "owner"


def test_team_link_command_renews_owner_token(team_client, run_cli):
    token = run_cli("team", "link", "--json").json["token"]
    assert team_client.get("/api/me", headers=team.make_auth_header(token)).json() == {
        "name": "tester",
        "role": "owner",
    }
    assert "cannot be revoked" in run_cli("team", "revoke", "tester").error_line
    assert [item["name"] for item in run_cli("team", "list", "--json").json] == ["tester", "Li Na", "Omar"]


@pytest.mark.parametrize("name", ["li na", "Ｏｍａｒ", "TESTER", "Omar\u200b", "a/b", "", "x" * 200])
def test_confusable_member_name_is_rejected(team_client, role_headers, name):
    assert team_client.post("/api/members", json={"name": name}, headers=role_headers["owner"]).status_code in (
        400,
        409,
    )


def test_links_and_cookie_use_public_sub_path(workspace, tokens):
    public_url = "https://lab.example/tools/sift"
    with team.open_team_client(workspace, "https://lab.example", public_url=public_url) as client:
        cookie = parse_cookie(client.post("/tools/sift/login", json={"token": tokens["owner"]}))
        assert (cookie["path"], cookie["secure"]) == ("/tools/sift", True)
        for path in ("/tools/sift/team", "/team", "/tools/sift"):  # a proxy may strip the sub-path
            assert (
                'href="/tools/sift/static/css/theme.css"'
                in client.get(path, headers=team.make_auth_header(tokens["owner"])).text
            )
        assert client.get("/tools/sift/static/css/theme.css").is_success
        rewritten = {"Host": "127.0.0.1:8000", "Origin": "https://lab.example"} | team.make_auth_header(tokens["owner"])
        added = client.post("/tools/sift/api/members", json={"name": "Ada"}, headers=rewritten)
        assert added.json()["link"].startswith(f"{public_url}/login#token=")
        client.cookies.clear()
        assert client.get("/tools/sift/api/me").status_code == 401
