"""A blind review hides other curators' decisions outside the review screen too."""

from pairsift.store.team import add_member, set_blind_fraction
from support import data
from support.team import create_members, make_auth_header, open_team_client

API_PATH = "/api/datasets/set"
REASON_PATHS = [
    "/history",
    "/api/decisions",
    "/api/decisions/file",
    f"{API_PATH}/pairs/1/decisions",
    "/datasets/set/task?id=app1.Task1",
]


def test_decisions_are_hidden_until_the_second_is_made(workspace, import_dataset):
    import_dataset(data.make_pairs(3))
    set_blind_fraction(workspace, 1)
    tokens = create_members(workspace) | {"ann": add_member(workspace, "Ann", "curator", "tester")}
    ann, second_curator, owner = (make_auth_header(tokens[name]) for name in ("ann", "curator", "owner"))
    with open_team_client(workspace) as client:

        def decide(headers, **body):
            return client.post(f"{API_PATH}/decisions", json=body, headers=headers).status_code

        def get(path, headers=second_curator):
            return client.get(path, headers=headers).raise_for_status()

        def list_visible_state():
            return (
                [pair["row"] for pair in get(f"{API_PATH}/pairs?q=is:reviewed").json()["pairs"]],
                get(f"{API_PATH}/queue?q=is:vetoed").json()["rows"],
                "✕ Vetoed" in get("/datasets/set/pairs").text,
                [[text in get(path).text for text in ("flag-reason", "step-note")] for path in REASON_PATHS],
            )

        audit = get(f"{API_PATH}/audit?scope=exported").json()
        decide(ann, action="veto", row=0)
        decide(ann, action="flag", side="chosen", row=1, reason="flag-reason")
        decide(ann, action="note", side="chosen", step=0, row=1, reason="step-note")
        assert list_visible_state() == ([], [], False, [[False, False]] * len(REASON_PATHS))
        assert get(f"{API_PATH}/audit?scope=exported").json() == audit
        assert "hides 3 decisions" in get("/history").text
        assert decide(second_curator, action="keep", where="is:vetoed") == 409
        assert len(get("/api/decisions", ann).json()) == 3
        assert "flag-reason" in get("/api/decisions/file", owner).text

        decide(second_curator, action="keep", row=0)
        assert list_visible_state()[:3] == ([0], [0], True)
        decide(second_curator, action="keep", row=1)
        assert list_visible_state() == ([0, 1], [0], True, [[True, True]] * len(REASON_PATHS))


def test_previews_do_not_count_hidden_decisions(workspace, import_dataset):
    import_dataset(data.make_pairs(3))
    set_blind_fraction(workspace, 1)
    ann, bob = (make_auth_header(add_member(workspace, name, "curator", "tester")) for name in ("Ann", "Bob"))
    with open_team_client(workspace) as client:

        def get_page_preview(headers, **fields):
            return client.post("/datasets/set/export/preview", data={"where": "row:0", **fields}, headers=headers).text

        def get_api_preview(headers, **params):
            return client.post(f"{API_PATH}/exports/preview", json={"where": "row:0"}, params=params, headers=headers)

        client.post(f"{API_PATH}/decisions", json={"action": "veto", "row": 0}, headers=ann)
        hidden_preview = get_page_preview(bob)
        assert "The counts are hidden" in hidden_preview
        assert "vetoed" not in hidden_preview
        assert get_api_preview(bob).status_code == 409
        assert client.get("/datasets/set/bulk?action=veto&q=-is:vetoed", headers=bob).status_code == 409
        assert client.get("/datasets/set/bulk?action=veto&q=row:1", headers=bob).status_code == 200

        assert 'data-cause="vetoed"' in get_page_preview(ann)
        revealed_preview = get_page_preview(bob, reveal="on")
        assert 'data-cause="vetoed"' in revealed_preview
        assert 'name="reveal" checked' in revealed_preview
        assert get_api_preview(bob, reveal=True).json() == get_api_preview(ann).raise_for_status().json()

        client.post(f"{API_PATH}/decisions", json={"action": "keep", "row": 0}, headers=bob)
        assert 'data-cause="vetoed"' in get_page_preview(bob)
