from pairsift.store.datasets import update_dataset
from support import data


def test_server_paths_are_redacted_for_non_owners(
    import_dataset, workspace, run_cli, team_client, role_headers, tmp_path
):
    dataset, private_path = import_dataset(data.make_pairs(1)), str(tmp_path)
    assert run_cli("export", tmp_path / "my runs" / "out").status == 0
    update_dataset(
        workspace,
        dataset,
        tokenizer=f"{private_path}/gone",
        state="failed",
        error=f"{private_path}/a.parquet is cut short.",
    )
    paths = ["/", "/exports", "/datasets/set/settings", "/datasets/set/pairs/0/chosen/0/tokens", "/api/datasets"]
    for path in (*paths, "/api/datasets/set", "/api/exports", "/api/exports/1"):
        assert private_path in team_client.get(path, headers=role_headers["owner"]).text
        for name in ("viewer", "curator"):
            response = team_client.get(path, headers=role_headers[name])
            assert (response.status_code, tmp_path.name in response.text, "my runs" in response.text) == (
                200,
                False,
                False,
            )
    assert private_path not in team_client.post("/api/datasets/set/exports", headers=role_headers["curator"]).text
