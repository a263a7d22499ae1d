"""Pairings and repairs never mix the token ids of two vocabularies."""

import pytest
from tokenizers import Tokenizer

from pairsift.core.pairing.compatibility import find_token_conflict
from support import data
from support.unpaired import make_pool_row, write_pool

WORDS = ["clock", "alarm", "settings", "Wi-Fi", "收件箱", "3rd item", "cart"]


@pytest.fixture(scope="module")
def tokenizer(demo_directory):
    return Tokenizer.from_file(str(demo_directory / "tokenizer" / "tokenizer.json"))


@pytest.fixture
def encode_text(tokenizer):
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


@pytest.fixture
def encode_with_other_vocabulary(encode_text):
    """Agrees with `encode_text` on the ids of `Action`, `</tool_call>` and the end marker, and on no other."""
    ids = encode_text(f"{data.DONE}<|im_end|>")
    marker_ids = {ids[0], *ids[-2:]}
    return lambda text: [id if id in marker_ids else id + 100_000 for id in encode_text(text)]


def create_sample(encode_text, indices):
    texts = (data.make_tap(index % 10, index % 11, f"Open the {WORDS[index % 7]}.") for index in indices)
    return {text: encode_text(text) for text in texts}


def encode_row(row, encode_text):
    return row | {"steps": [step | {"response_tokens": encode_text(step["response"])} for step in row["steps"]]}


def create_trajectory(x, score):
    """No two values of `x` give an equal response."""
    return data.make_trajectory(data.make_tap(x, x), data.make_tool_call("terminate", f"Done {x}."), score=score)


@pytest.mark.parametrize("sample_size", [1, 5, 200])
def test_samples_without_a_common_response_conflict_only_for_another_vocabulary(
    encode_text, encode_with_other_vocabulary, sample_size
):
    sample, other_indices = create_sample(encode_text, range(sample_size)), range(300, 300 + sample_size)
    assert find_token_conflict(sample, create_sample(encode_text, other_indices)) is None
    assert find_token_conflict(sample, create_sample(encode_with_other_vocabulary, other_indices))


def test_one_differing_token_id_is_a_conflict(encode_text):
    changed_id = encode_text(" clock")[0]
    other = create_sample(lambda text: [-1 if id == changed_id else id for id in encode_text(text)], range(300, 400))
    assert find_token_conflict(create_sample(encode_text, range(100)), other)


def test_corrupt_response_is_not_a_conflict(encode_text):
    sample = create_sample(encode_text, range(50)) | create_sample(lambda text: [9] * 40, [50])
    assert find_token_conflict(sample, create_sample(encode_text, range(300, 350))) is None


@pytest.mark.parametrize("is_compatible", [True, False])
def test_pairing_rejects_vocabularies_that_agree_only_on_marker_ids(
    run_cli, import_dataset, tmp_path, encode_text, encode_with_other_vocabulary, is_compatible
):
    encoders = encode_text, encode_text if is_compatible else encode_with_other_vocabulary
    datasets = []
    for score, encode in enumerate(encoders):
        row = encode_row(make_pool_row(create_trajectory(score, float(score))), encode)
        datasets.append(import_dataset(write_pool(tmp_path / f"{score}.parquet", [row]), f"pool{score}"))
    assert datasets[0].notes["tokens"] == datasets[1].notes["tokens"]
    result = run_cli("pair", "mixed", "--dataset", "pool0", "--dataset", "pool1")
    assert (result.status == 0, "different tokenizers" in result.err) == (is_compatible, not is_compatible)


@pytest.mark.parametrize("is_compatible", [True, False])
def test_repair_offers_no_trajectory_of_another_vocabulary(
    run_cli, client, import_dataset, encode_text, encode_with_other_vocabulary, is_compatible
):
    for name, x, encode in (("set", 1, encode_text), ("other", 3, encode_with_other_vocabulary)):
        row = data.make_pair(create_trajectory(x, 1.0), create_trajectory(x + 1, 0.0))
        import_dataset([encode_row(row, encode_text if is_compatible else encode)], name)
    assert run_cli("flag", "--dataset", "set", "--row", 0).status == 0
    (case,) = client.get("/api/datasets/set/repairs").json()
    assert [offer["dataset"] for offer in case["offers"]] == ["other"] * is_compatible
