"""`load_dataset` shows an export's extra columns and step fields as it shows the source's."""

import datasets
import pytest

from support.data import DONE, make_pair, make_png, make_tap, make_trajectory

EXTRA_COLUMNS = ("goal", "label", "chosen_view", "details", "matrix")


def write_source(path, chosen_indices, class_names=("plan", "act")):
    pairs = [
        make_pair(
            make_trajectory(make_tap(100 * index, 1), DONE), make_trajectory(make_tap(900, 100 * index), score=0.0)
        )
        for index in chosen_indices
    ]
    image = {"bytes": make_png(1), "path": None}
    for pair in pairs:
        pair |= {"goal": image, "label": 1, "chosen_view": image, "details": {"views": [image], "level": 0}}
        pair |= {"matrix": [[1, 2], [3, 4]], "steps": [step | {"phase": 1, "crop": image} for step in pair["steps"]]}
    features = datasets.Dataset.from_list(pairs).features
    labels = datasets.ClassLabel(names=["easy", "hard"])
    features |= {"goal": datasets.Image(), "label": labels, "chosen_view": datasets.Image()}
    features["details"] = {"views": datasets.List(datasets.Image()), "level": labels}
    features["matrix"] = datasets.Array2D((2, 2), "int32")
    step_features = {"phase": datasets.ClassLabel(names=list(class_names)), "crop": datasets.Image()}
    features["steps"] = datasets.List(features["steps"].feature | step_features)
    source = datasets.Dataset.from_list(pairs, datasets.Features(features))
    source.to_parquet(path)
    return source


@pytest.fixture
def load_export(run_cli, tmp_path):
    def load_export(*options):
        assert run_cli("export", tmp_path / "out", *options, "--json").json["state"] == "done"
        return datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))

    return load_export


def assert_step_features(exported, source):
    for name in ("phase", "crop"):
        assert exported.features["steps"].feature[name] == source.features["steps"].feature[name]
    assert exported[0]["steps"][0]["crop"].size == (90, 200)


@pytest.mark.parametrize("options", [["--all"], []])
def test_pairs_keep_their_features(import_dataset, load_export, run_cli, tmp_path, options):
    source = write_source(tmp_path / "source.parquet", [1, 2])
    import_dataset(tmp_path / "source.parquet")
    run_cli("flag", "--row", 0)
    assert run_cli("repair", "--row", 0).status == 0
    exported = load_export(*options)
    assert [exported.features[name] for name in EXTRA_COLUMNS] == [source.features[name] for name in EXTRA_COLUMNS]
    assert_step_features(exported, source)
    assert (exported[0]["goal"].size, exported[0]["label"], exported[0]["matrix"]) == ((90, 200), 1, [[1, 2], [3, 4]])
    assert (exported[0]["chosen_view"] is None) == (not options)


def test_a_pool_of_a_pairing_keeps_step_features(import_dataset, load_export, run_cli, tmp_path):
    source = write_source(tmp_path / "source.parquet", [1])
    import_dataset(tmp_path / "source.parquet")
    assert run_cli("pair", "paired").status == 0
    assert_step_features(load_export("--dataset", "paired", "--format", "pool"), source)


def test_class_indices_of_another_dataset_are_not_reinterpreted(import_dataset, load_export, run_cli, tmp_path):
    write_source(tmp_path / "first.parquet", [1])
    write_source(tmp_path / "second.parquet", [2], class_names=("act", "plan"))
    import_dataset(tmp_path / "first.parquet")
    import_dataset(tmp_path / "second.parquet", "second")
    assert "class names" in run_cli("pair", "paired", "--dataset", "set", "--dataset", "second").error_line
    run_cli("flag", "--row", 0, "--dataset", "set")
    assert run_cli("repair", "--row", 0, "--dataset", "set").status == 0
    assert [step["phase"] for step in load_export("--dataset", "set")[0]["steps"]] == [None, None, 1]
