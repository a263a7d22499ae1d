"""The audit of the default export counts pairs as they are written."""

from support import data


def test_exported_audit_uses_corrected_returns(import_dataset, run_cli, client, tmp_path):
    import_dataset(data.make_pairs(2))
    assert run_cli("correct", "--row", 0, "--side", "rejected", "--return", 0.75).status == 0
    assert run_cli("export", tmp_path / "out").status == 0
    margins = [row["margin"] for row in data.read_export(tmp_path / "out")]
    assert run_cli("audit", "--exported", "--json").json["margin_min"] == min(margins) == 0.25
    assert run_cli("audit", "--json").json["margin_min"] == 1
    assert "counted here as they are exported" in client.get("/datasets/set", params={"scope": "exported"}).text
