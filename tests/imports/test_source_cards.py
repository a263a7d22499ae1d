"""Dataset cards, licence files and symlinks in a source."""

import json

import pytest

from pairsift.errors import UserError
from pairsift.formats.sources.dataset_card import MAX_LICENCE_BYTES
from pairsift.formats.sources.discovery import find_splits
from support import data
from support.unpaired import make_messages, write_rollout

SHARD = "train-00000-of-00001.parquet"


def test_only_licence_file_names_match(tmp_path):
    licences = {"LICENSE", "licence.md", "LICENSE-MIT", "LICENSE-APACHE-2.0.txt", "COPYING.LESSER", "LICENSE_CC-BY-4.0"}
    others = {"license_key.txt", "license.lic", "Notice-of-termination.pdf", "notice_to_team.md", "notice_2024.txt"}
    for name in licences | others:
        (tmp_path / name).write_text("text")
    (tmp_path / "NOTICE").write_text("x" * (MAX_LICENCE_BYTES + 1))
    (split,) = find_splits(data.write_pairs(tmp_path / "a.parquet", data.make_pairs(1)))
    assert set(split.card.licence_files) == licences


@pytest.mark.parametrize(
    ("source", "target_directory", "is_followed"),
    [
        ("set", "set/.git/annex", True),
        ("set", "elsewhere", False),
        ("hub/datasets--a--b/snapshots/1", "hub/datasets--a--b/blobs", True),
        ("hub/datasets--a--b/snapshots/1", "hub/blobs/0f", True),
        ("hub/datasets--a--b/snapshots/1", "hub/elsewhere", False),
    ],
)
def test_symlink_is_followed_only_within_the_source(tmp_path, source, target_directory, is_followed):
    directory = data.write_pairs(tmp_path / source / "a.parquet", data.make_pairs(1)).parent
    (tmp_path / target_directory).mkdir(parents=True)
    for name, text in {"LICENSE": "Terms", "README.md": "---\nlicense: mit\n---\n", "pairs.json": "[1]"}.items():
        (tmp_path / target_directory / name).write_text(text)
        (directory / name).symlink_to(tmp_path / target_directory / name)
    (split,) = find_splits(directory)
    assert list(map(bool, (split.card.licence_files, split.card.licence, split.manifest))) == [is_followed] * 3


def test_rollout_screenshot_may_link_to_shared_hub_blobs(run_cli, tmp_path):
    snapshot = tmp_path / "hub/datasets--a--b/snapshots/1"
    screenshot = write_rollout(snapshot, make_messages()) / "images/000000.png"
    (tmp_path / "hub/blobs").mkdir()
    screenshot.symlink_to(screenshot.rename(tmp_path / "hub/blobs/0f"))
    assert run_cli("verify", snapshot, "--json").json["ok"]


@pytest.mark.parametrize(
    ("name", "card", "is_card_used"),
    [
        ("x.parquet", "My home", False),
        (SHARD, "My home", False),
        ("x.parquet", "---\nlicense: mit\n---\n", False),
        (SHARD, "---\nconfigs: [{data_files: other/*}]\n---\n", False),
        (SHARD, "---\nlicense: mit\n---\n", True),
        ("x.parquet", "---\nconfigs: [{data_files: data/*}]\n---\n", True),
    ],
)
def test_parent_card_is_used_only_if_it_describes_the_data(tmp_path, name, card, is_card_used):
    (tmp_path / "README.md").write_text(card)
    (tmp_path / "LICENSE").write_text("Terms")
    path = data.write_pairs(tmp_path / "data" / name, data.make_pairs(1))
    assert [bool(find_splits(source)[0].card.licence_files) for source in (path, path.parent)] == [is_card_used] * 2


def find_split_files(directory, configs, files):
    (directory / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    for file in files:
        data.write_pairs(directory / file, data.make_pairs(1))
    return {
        split.name: [str(shard.path.relative_to(directory)) for shard in split.shards]
        for split in find_splits(directory)
    }


def test_single_star_pattern_does_not_match_subdirectories(tmp_path):
    declared = [{"split": "train", "path": "./*.parquet"}, {"split": "test", "path": "test/**/*.parquet"}]
    files = ["a.parquet", "test/b.parquet", "test/deep/c.parquet"]
    assert find_split_files(tmp_path, [{"data_files": declared}], files) == {"train": files[:1], "test": files[1:]}
    with pytest.raises(UserError, match="README"):
        find_split_files(tmp_path, [{"data_files": "**.parquet"}], [])


def test_each_config_reads_its_data_dir(tmp_path):
    configs = [
        {"config_name": "desktop", "data_dir": "./desktop/", "data_files": [{"split": "hard", "path": "train-*"}]},
        {"config_name": "mobile", "data_dir": "mobile"},
    ]
    files = {"desktop-hard": f"desktop/{SHARD}", "mobile-train": f"mobile/{SHARD}", "mobile-test": "mobile/test.pq"}
    assert find_split_files(tmp_path, configs, files.values()) == {name: [file] for name, file in files.items()}
