import polars as pl
import pytest
from playwright.sync_api import expect

from pairsift.services.fields.service import add_fields
from pairsift.services.snapshots import load_snapshot
from pairsift.store.team import set_blind_fraction
from support import data
from support.data import DONE, make_tap, make_trajectory
from support.review import expect_row, press_decision_key
from support.team import create_members, make_auth_header, open_team_client, serve_team
from support.unpaired import make_scored_pool_row, write_pool

API_PATH = "/api/datasets/set"


@pytest.fixture
def dataset(workspace, import_dataset):
    """Ten pairs of equal suspicion. The field `parity` tells the even rows from the odd ones."""
    dataset = import_dataset(data.make_pairs(10))
    pairs = load_snapshot(workspace, dataset).pairs
    add_fields(workspace, dataset, pairs.select(pair_id="identity", parity=pl.col("row") % 2))
    return dataset


def post_decision(client, action, headers=None, **request):
    response = client.post(f"{API_PATH}/decisions", json={"action": action, **request}, headers=headers)
    assert response.is_success, response.text


def fetch_rows(client, path, headers=None):
    return client.get(f"{API_PATH}/{path}", headers=headers).json()["rows"]


def fetch_curve(client):
    return [(point["reviewed"], point["found"]) for point in client.get(f"{API_PATH}/audit").json()["review_curve"]]


def test_verdicts_reorder_only_the_suspect_queue_until_undone(client, dataset):
    def fetch_fixed_results():
        pairs = client.get(f"{API_PATH}/pairs?sort=suspect").json()["pairs"]
        queues = [fetch_rows(client, f"queue?sort={sort}") for sort in ("random", "row", "-suspicion")]
        return [(pair["row"], pair["suspicion"]) for pair in pairs], queues

    fixed_results = fetch_fixed_results()
    post_decision(client, "keep", row=0)
    assert fetch_rows(client, "queue/upcoming") == []
    post_decision(client, "veto", row=5)
    assert fetch_rows(client, "queue/upcoming") == [1, 3, 7, 9, 2, 4, 6, 8]
    assert fetch_rows(client, "queue/upcoming?q=row>5") == [7, 9, 6, 8]
    assert fetch_rows(client, "queue?sort=suspect&current=4") == [5, 0, 4, 1, 3, 7, 9, 2, 6, 8]
    assert fetch_fixed_results() == fixed_results
    assert fetch_curve(client) == [(1, 0), (2, 1)]
    assert "<strong>1</strong> wrong in 2 pairs" in client.get("/datasets/set").text

    post_decision(client, "undo")
    post_decision(client, "veto", where="row:5,7")
    assert fetch_rows(client, "queue/upcoming") == []
    assert fetch_rows(client, "queue?sort=suspect") == list(range(10))
    assert fetch_rows(client, "queue?sort=suspect&current=4") == [0, 5, 7, 4, 1, 2, 3, 6, 8, 9]
    assert fetch_curve(client) == [(1, 0)]


def test_a_new_review_starts_at_the_learned_first_row(client, dataset):
    post_decision(client, "veto", row=0)
    post_decision(client, "keep", row=9)
    fetch_rows(client, "queue/upcoming")
    assert "/pairs/2?" in client.get("/datasets/set/review", follow_redirects=False).headers["location"]


def test_a_flag_labels_each_distinct_pair_of_its_run_and_beats_a_keep(client, import_dataset):
    failures = [make_trajectory(make_tap(x, 900), DONE, model="student", score=0.0) for x in (300, 300, 600)]
    import_dataset([*(data.make_pair(rejected=failure) for failure in failures), *data.make_pairs(2)])
    post_decision(client, "approve", row=3, side="chosen")
    post_decision(client, "keep", row=0)
    post_decision(client, "flag", row=2, side="chosen")
    assert fetch_curve(client) == [(1, 0), (2, 1), (3, 2)]
    post_decision(client, "unflag", row=2, side="chosen")
    assert fetch_curve(client) == [(1, 0), (2, 0)]


def test_unpaired_runs_learn_from_their_task(client, import_dataset, tmp_path):
    rows = [make_scored_pool_row(100 * row, 1.0, task=f"clock.Task{row % 2}") for row in range(6)]
    import_dataset(write_pool(tmp_path / "pool.parquet", rows))
    post_decision(client, "approve", row=0, side="chosen")
    post_decision(client, "flag", row=1, side="chosen")
    assert set(fetch_rows(client, "queue/upcoming")[:2]) == {3, 5}
    assert fetch_curve(client) == [(1, 0), (2, 1)]
    assert "<strong>1</strong> wrong in 2 runs" in client.get("/datasets/set").text


def test_a_hidden_verdict_does_not_order_the_blind_curators_queue(workspace, dataset):
    owner, curator, _ = map(make_auth_header, create_members(workspace).values())
    with open_team_client(workspace) as client:
        post_decision(client, "keep", owner, row=0)
        post_decision(client, "veto", owner, row=1)
        assert fetch_rows(client, "queue/upcoming", curator)[0] == 3
        set_blind_fraction(workspace, 1)
        assert fetch_rows(client, "queue/upcoming", owner)[0] == 3
        assert fetch_rows(client, "queue/upcoming", curator) == []


def review_until_reordered(tab, review_url):
    """Keep row 0 and veto row 1. Row 3 is prefetched by then, and row 5 overtakes row 4."""
    tab.goto(review_url)
    expect(tab.locator("#progress")).to_contain_text("10 left")
    tab.wait_for_timeout(100)
    with tab.expect_response("**/queue/upcoming?*"):
        press_decision_key(tab, "a", next_row=1)
    with tab.expect_response("**/queue/upcoming?*") as response:
        press_decision_key(tab, "v", next_row=2)
    response.value.finished()
    expect_row(tab, 2)
    for row in (3, 5, 7):
        tab.keyboard.press("j")
        expect_row(tab, row)


def test_the_review_reorders_unseen_rows_and_keeps_its_history_across_a_reload(page, dataset):
    review_until_reordered(page, "/datasets/set/review")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("6 of 10")
    for row in (5, 3, 2, 1, 0):
        page.keyboard.press("k")
        expect_row(page, row)


def test_a_shared_queue_leases_rows_in_the_learned_order(browser, workspace, dataset):
    with serve_team(workspace) as team, team.open_tab(browser, "Ada") as tab:
        review_until_reordered(tab, f"{team.address}/datasets/set/review")
