"""The judge's page and HTTP API, and its opinion in a blind review."""

from playwright.sync_api import expect

from pairsift.store.team import set_blind_fraction
from support.jobs import wait_for_job
from support.judge import make_completion, make_opinions, make_task_pair
from support.runs import make_run, write_runs
from support.team import create_members, make_auth_header, open_team_client

API = "/api/datasets/set"
REASON = "It <b>saved</b> the alarm."


def test_page_sends_only_what_was_previewed(page, dataset, endpoint):
    page.goto("/datasets/set")
    page.get_by_role("link", name="Run a judge").click()
    page.get_by_label("Endpoint").fill(endpoint.url)
    page.get_by_label("Model", exact=True).fill("critic")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text(endpoint.url)
    assert not endpoint.requests

    page.get_by_label("Model", exact=True).fill("edited")
    page.get_by_role("button", name="Send 3 requests").click()
    expect(page.locator("#judge-status")).to_contain_text("3 requests answered", timeout=30_000)
    assert {body["model"] for _, body in endpoint.requests} == {"critic"}
    page.get_by_role("link", name="Review its doubts").click()
    expect(page.locator(".judge-opinion").first).to_contain_text("Chosen: 10% success")
    expect(page.locator(".judge-opinion").first).to_contain_text(REASON)


def test_only_the_owner_judges_and_a_blind_review_hides_the_opinion(workspace, dataset, endpoint, run_cli):
    assert run_cli("scan").status == 0  # else the background scan changes `suspicion` meanwhile
    owner, curator, _ = map(make_auth_header, create_members(workspace).values())
    endpoint.respond = lambda body: (200, make_completion(make_opinions(body, rubric_answer="careless")))
    request = {"base_url": endpoint.url, "model_id": "critic:8b", "rubric": "How did it work?"}
    with open_team_client(workspace) as client:
        client.headers.update(curator)
        suspicion = client.get(f"{API}/pairs/2").json()["suspicion"]
        for path in (f"{API}/judge", f"{API}/judge/preview", "/datasets/set/judge", "/datasets/set/judge/preview"):
            assert client.post(path, json=request).status_code == 403
        assert wait_for_job(client, client.post(f"{API}/judge", json=request, headers=owner))["state"] == "done"
        assert client.get(f"{API}/judge/job", headers=owner).json()["result"]["runs"] == 6
        set_blind_fraction(workspace, 1)

        def count_disclosures():
            paths = [f"{API}/pairs/2", f"{API}/pairs", *(f"/datasets/set/pairs/2{tail}" for tail in ("", "/details"))]
            paths.append("/datasets/set/fields")
            texts = [client.get(path).text for path in paths]
            filters = "judge_wrong>0.5", "judge_reason:alarm", "chosen_field.judge_rubric:careless"
            return [
                *("the alarm" in text or "careless" in text for text in texts),
                *(client.get(f"{API}/pairs", params={"q": where}).json().get("total", 0) for where in filters),
                len(client.get(f"{API}/queue", params={"q": filters[0]}).json()["rows"]),
                client.get(f"{API}/facets", params={"q": filters[0]}).json()["total"],
                client.get(f"{API}/pairs/2").json()["suspicion"] > suspicion + 0.01,
            ]

        assert not any(count_disclosures())
        assert client.post(f"{API}/decisions", json={"action": "veto", "where": "judge_wrong>0.5"}).status_code == 409
        client.post(f"{API}/decisions", json={"action": "veto", "row": 2}).raise_for_status()
        assert set(count_disclosures()) == {1}
        assert "<strong>1 of 1</strong>" in client.get("/datasets/set").text


def test_a_hidden_opinion_does_not_order_the_learned_queue(workspace, import_dataset, endpoint, run_judge):
    import_dataset(list(map(make_task_pair, ("First", "Second", "Third", "Fourth", "Wrong"))))
    run_judge()
    owner, curator, _ = map(make_auth_header, create_members(workspace).values())
    with open_team_client(workspace) as client:
        for row, action in enumerate(("keep", "veto")):
            client.post(f"{API}/decisions", json={"action": action, "row": row}, headers=curator).raise_for_status()
        assert client.get(f"{API}/queue/upcoming", headers=owner).json()["rows"] == [4, 2, 3]
        set_blind_fraction(workspace, 1)
        assert client.get(f"{API}/queue/upcoming", headers=curator).json()["rows"] == [2, 3, 4]


def test_a_blind_review_of_unpaired_runs_hides_the_opinion(workspace, import_dataset, run_judge, tmp_path):
    import_dataset(write_runs(tmp_path / "runs", [make_run(instruction="Wrong")]))
    run_judge()
    curator = make_auth_header(list(create_members(workspace).values())[1])
    paths = [f"{API}/runs", *(f"/datasets/set/runs/0{tail}" for tail in ("", "/details", "/standing"))]
    with open_team_client(workspace) as client:
        client.headers.update(curator)

        def list_disclosures():
            responses = [client.get(path).raise_for_status() for path in paths]
            match_count = client.get(f"{API}/runs", params={"q": "judge_wrong>0.5"}).json()["total"]
            return [response.url.path for response in responses if "the alarm" in response.text], match_count

        assert list_disclosures() == ([paths[0], paths[1], paths[3]], 1)
        set_blind_fraction(workspace, 1)
        assert list_disclosures() == ([], 0)
