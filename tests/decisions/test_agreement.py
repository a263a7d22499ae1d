import pytest

from pairsift.core.decisions.agreement import compute_agreement
from pairsift.services.decisions import agreement
from support import data

AGREEMENT_URL = "/api/team/agreement"


def build_units(**ratings):
    columns = zip(*ratings.values(), strict=True)
    return [
        {curator: rating for curator, rating in zip(ratings, unit, strict=True) if rating != "."} for unit in columns
    ]


def test_alpha_equals_krippendorffs_worked_examples():
    """Examples A and C of his "Computing Krippendorff's Alpha-Reliability" (2011)."""
    assert compute_agreement(build_units(meg="0100000010", owen="1110010000")).alpha == pytest.approx(0.095, abs=5e-4)
    four_curator_units = build_units(a="123321412...", b="1233224125.3", c=".3332342251.", d="12332441251.")
    assert compute_agreement(four_curator_units).alpha == pytest.approx(0.743, abs=5e-4)


def test_alpha_is_undefined_without_overlap_or_variation():
    assert compute_agreement(build_units(a="1.", b=".0")).alpha is None
    assert compute_agreement(build_units(a="11", b="11")).alpha is None


def test_veto_is_effective_until_resolved_and_resolving_preserves_alpha(
    import_dataset, make_decision, client, get_causes, run_cli
):
    import_dataset(data.make_pairs(5))
    for row, (ann_action, bob_action) in enumerate(
        [("veto", "keep"), ("keep", "keep"), ("veto", "veto"), ("flag", "keep")]
    ):
        make_decision(ann_action, row, curator="ann")
        make_decision(bob_action, row, curator="bob")
    report = client.get(AGREEMENT_URL).json()
    assert report == run_cli("agreement", "--json").json
    assert [(item["row"], item["stands"]) for item in report["disagreements"]] == [(0, "veto"), (3, "flag")]
    assert report["agreement"]["pairs"] == {"shared": 4, "agreed": 2, "alpha": pytest.approx(0.125)}
    assert "ann: veto, bob: keep" in run_cli("agreement").out
    assert get_causes()[0] == "vetoed"
    make_decision("keep", 0, curator="ann")
    make_decision("veto", 3, curator="bob")
    settled = client.get(AGREEMENT_URL).json()
    assert (settled["disagreements"], settled["agreement"], get_causes()[0]) == ([], report["agreement"], None)


def test_report_lists_trajectory_and_return_disagreements(import_dataset, make_decision, client):
    import_dataset(data.make_pairs(1))
    for curator, action, value in [("ann", "flag", 0.0), ("bob", "approve", 0.5)]:
        make_decision(action, 0, curator=curator)
        make_decision("correct", 0, curator=curator, value=value)
    report = client.get(AGREEMENT_URL).json()
    assert [item["kind"] for item in report["disagreements"]] == ["run", "return"]
    assert report["agreement"]["runs"]["shared"] == 1
    assert "Return 0.5" in client.get("/team/agreement").text


def test_bulk_and_undone_decisions_are_excluded_from_ratings_and_activity(import_dataset, make_decision, client):
    import_dataset(data.make_pairs(3))
    make_decision("keep", 0, curator="ann")
    make_decision("veto", 1, curator="ann")
    make_decision("undo", curator="ann")
    make_decision("veto", curator="bob", where="")
    report = client.get(AGREEMENT_URL).json()
    assert (len(report["disagreements"]), report["agreement"]["pairs"]["shared"]) == (1, 0)
    assert [(item["curator"], item["decisions"], item["in_bulk"]) for item in report["curators"]] == [
        ("ann", 1, 0),
        ("bob", 0, 3),
    ]


def test_report_loads_only_subjects_with_several_curators(import_dataset, make_decision, workspace):
    import_dataset(data.make_pairs(8))
    make_decision("keep", where="", curator="ann")
    make_decision("keep", where="row>3", curator="bob")
    make_decision("veto", 1, curator="bob")
    make_decision("flag", 2, curator="bob")
    assert len(agreement._find_shared_subjects(workspace)) == 2
    assert sorted(item.row for item in agreement.build_agreement_report(workspace).disagreements) == [1, 2]
