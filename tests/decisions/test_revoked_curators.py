"""The owner lifts a revoked curator's decisions from the Agreement and History pages."""

import html
import re

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.snapshots import load_snapshot
from pairsift.store.team import revoke_member
from support import data, team
from support.runs import make_run, write_runs


def test_only_the_owner_lifts_a_veto_and_only_after_revocation(workspace, import_dataset):
    def find_lift_urls(path):
        return list(map(html.unescape, re.findall(r'hx-post="([^"]*/lift\?[^"]*)"', client.get(path).text)))

    dataset, tokens = import_dataset(data.make_pairs(2)), team.create_members(workspace)
    for curator, action, row in (("Li Na", "veto", 0), ("tester", "keep", 0), ("Li Na", "veto", 1)):
        record_decision(workspace, dataset, curator, DecisionRequest(action=action, row=row))
    with team.open_team_client(workspace) as client:
        client.headers.update(team.make_auth_header(tokens["owner"]))
        api_url, clear = "/api/datasets/set/lift?curator=Li Na", {"action": "clear", "row": 0}
        assert (client.post(api_url, json=clear).status_code, find_lift_urls("/history")) == (400, [])
        revoke_member(workspace, "Li Na")
        assert client.post(api_url, json={"action": "veto", "row": 0}).status_code == 400
        assert client.post(api_url, json=clear, headers=team.make_auth_header(tokens["viewer"])).status_code == 403
        assert client.post(find_lift_urls("/history")[0]).is_success
        assert client.post(find_lift_urls("/team/agreement")[0], data=clear).is_success
        assert client.get("/history").text.count("Lifted by tester") == 2
    assert load_snapshot(workspace, dataset).pairs["verdict"].to_list() == ["keep", None]


def test_disagreement_on_an_unpaired_run_opens_that_run(client, workspace, import_dataset, tmp_path):
    dataset = import_dataset(write_runs(tmp_path / "runs", [make_run(100), make_run(500)]), "runs")
    for curator, action in (("ann", "flag"), ("tester", "approve")):
        decision = record_decision(workspace, dataset, curator, DecisionRequest(action=action, row=1))
    url = f"/datasets/runs/review?q=run_id:{decision.entry.single_subject.identity}"
    assert url in client.get("/team/agreement").text
    assert client.get(url).is_success
