import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.exports.recipes import Recipe, parse_recipe, read_recipe
from pairsift.core.exports.selection import EXCLUSION_CAUSES
from pairsift.errors import UserError
from support import data
from support.data import DONE, make_pair, make_tap, make_trajectory
from support.trajectories import make_bad_trajectory, make_good_trajectory

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def create_failed_trajectory(step_count):
    return make_trajectory(*(make_tap(900 - 50 * n, 900) for n in range(step_count - 1)), DONE, score=0.0)


def test_filter_rule_key_is_the_exclusion_cause(import_dataset, make_decision, get_causes):
    derived = "perturb_osworld_chrome_0123abcd_89abcdef"
    import_dataset(
        [make_pair(), make_pair(make_good_trajectory(0, model="Lab/Big-1"), task="mail.Send"), make_pair(task=derived)]
    )
    make_decision("keep", 0)
    assert get_causes(recipe='where = "app:mail"') == ["where", None, "where"]
    assert get_causes(recipe="only_kept = true") == [None, "only_kept", "only_kept"]
    assert get_causes(recipe='chosen_models = ["big-1"]') == ["chosen_models", None, "chosen_models"]
    tasks = 'evaluation_tasks = ["MAIL.send", "osworld_chrome_0123abcd"]'
    assert get_causes(recipe=tasks) == [None, "evaluation_tasks", "evaluation_tasks"]


def test_length_is_bounded_or_balanced(import_dataset, get_causes):
    import_dataset(
        [make_pair(make_good_trajectory(0), create_failed_trajectory(step_count)) for step_count in (1, 12, 4, 6)]
    )
    bounds = "min_length_ratio = 1\nmax_length_ratio = 3.0"
    assert get_causes(recipe=bounds) == ["min_length_ratio", "max_length_ratio", None, None]
    assert get_causes(recipe="balance_length = true") == [None, "balance_length", None, "balance_length"]


def test_caps_rank_by_keep_verdict_then_margin_then_row(import_dataset, make_decision, get_causes):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(n, score))
            for n, score in enumerate([0.5, 0.0, 0.0, 0.9])
        ]
        + [make_pair(task="nodots")]
    )
    make_decision("keep", 3)
    for key in ("max_uses", "max_per_task", "max_per_app"):
        assert get_causes(recipe={key: 2}) == [key, None, key, None, None]


def test_max_uses_does_not_count_excluded_pairs(import_dataset, get_causes):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(0), make_bad_trajectory(1)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
            make_pair(make_good_trajectory(2), make_bad_trajectory(1)),
        ]
    )
    assert get_causes(recipe={"max_uses": 1}) == [None, "max_uses", None, "max_uses"]


def test_exported_recipe_reproduces_the_shards(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(6))
    (tmp_path / "recipe.toml").write_text("max_per_app = 1")
    run_cli("export", tmp_path / "one", "--recipe", tmp_path / "recipe.toml", "--where", "-app:app0")
    run_cli("export", tmp_path / "two", "--recipe", tmp_path / "one" / "recipe.toml")
    first_shards, second_shards = (
        [shard.read_bytes() for shard in (tmp_path / name).glob("data/*")] for name in ("one", "two")
    )
    assert first_shards == second_shards
    assert [record["task_id"] for record in data.read_export(tmp_path / "two")] == ["app1.Task1", "app2.Task2"]


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbfmax_uses = 2\r\nchosen_models = ["a"]\r\n',
        b"# Ours\n\n  MAX_USES=2  # two\nChosen-Models = [\n  'a',\n]",
        b'max_uses = 2.0\rchosen_models = "a"\r',
    ],
)
def test_recipe_parsing_tolerates_bom_line_endings_and_key_case(content):
    assert read_recipe(content) == Recipe(max_uses=2, chosen_models=["a"])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("max_use = 2", "unknown key max_use.*max_uses"),
        ("[caps]\nmax_uses = 2", "unknown key caps"),
        ("max_uses = 0", "max_uses is wrong"),
        ("max_uses = 1.5", "max_uses is wrong"),
        ("max_uses = true", "max_uses is wrong"),
        ('only_kept = "false"', "only_kept is wrong"),
        ('chosen_models = [""]', "chosen_models is wrong"),
        ("max_length_ratio = nan", "max_length_ratio is wrong"),
        ("min_length_ratio = 2\nmax_length_ratio = 1", "above"),
        ("max_uses = 1\nMax_Uses = 2", "twice"),
        ("max_uses: 2", "not valid TOML.*line 1"),
        ("where = “app:mail”", "straight"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_recipe_is_rejected_with_its_cause(text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_recipe(text)


KEYS = st.sampled_from(list(Recipe.model_fields)) | st.text(max_size=5)
VALUES = st.sampled_from(["1", "-1", "1e400", "1e300", "true", '"a"', "[1]", "{a=1}", "1979-05-27"]) | st.text()


@given(st.lists(st.builds("{} = {}".format, KEYS, VALUES), max_size=3).map("\n".join).map(str.encode) | st.binary())
def test_arbitrary_bytes_parse_or_raise_user_error(content):
    with suppress(UserError):
        recipe = read_recipe(content)
        assert parse_recipe(recipe.to_toml()) == recipe


@given(st.text(), st.lists(st.text(min_size=1).filter(str.strip)), st.floats(1e-9, 1e9))
def test_recipe_round_trips_through_toml(where, tasks, ratio):
    recipe = Recipe(where=where + "\x1b", evaluation_tasks=tasks, max_length_ratio=ratio)
    assert parse_recipe(recipe.to_toml()) == recipe


def test_every_recipe_key_and_cause_is_documented():
    documented = set(
        re.findall(r"^\| `(\w+)`", (DOCS_DIRECTORY / "recipes.md").read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert documented >= {*Recipe.model_fields, *EXCLUSION_CAUSES}
