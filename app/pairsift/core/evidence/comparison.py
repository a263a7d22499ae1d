"""Computes the evidence features of pairs and of unpaired trajectories, in time linear in their number."""

import polars as pl
from polars import col
lazy from rapidfuzz.distance import LCSseq
lazy from rapidfuzz.process import cpdist

from pairsift.core.audit.trajectory_signals import SUCCESS_THRESHOLD
from pairsift.core.evidence.features import EVIDENCE_COLUMNS, EVIDENCE_FEATURES
from pairsift.core.trajectories.models import SIDES

TRAJECTORY_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "steps", "hedge_count"), pl.Int64()),
        **dict.fromkeys(("identity", "task_id", "model", "checker_reason"), pl.String()),
        **dict.fromkeys(("action_codes", "typed_codes", "answer_codes"), pl.String()),
        **dict.fromkeys(("episode_return", "instruction_coverage"), pl.Float64()),
        **dict.fromkeys(("reports_failure", "asks_user"), pl.Boolean()),
    }
)
# A trajectory is compared with at most this many successes, and as many failures, of its task.
MAX_PEER_COUNT = 8
# Pseudo-counts that shrink a model's success rate towards the overall rate.
MODEL_PRIOR_COUNT = 4
# An answer that ends more than this fraction of the tasks, such as "Done", says nothing about a run.
GENERIC_ANSWER_FRACTION = 0.1
# Bounds the number of live Python strings.
_BATCH_SIZE = 100_000


def compute_pair_evidence(trajectories: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return `row` and `EVIDENCE_COLUMNS` for `pairs`, which has `row`, `chosen_id` and `rejected_id`.

    `trajectories` has `TRAJECTORY_SCHEMA`. It includes both sides of each pair, and any other runs of their tasks.
    """
    trajectories = _add_task_columns(trajectories)
    peers = _compare_with_peers(trajectories, pairs["chosen_id"])
    return _compute_features(trajectories, peers, pairs)


def compute_unpaired_evidence(trajectories: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `row` and `EVIDENCE_COLUMNS` for `rows`, which has `row` and `id`.

    Each trajectory is paired with its nearest peer of the opposite outcome, if it has one.
    """
    trajectories = _add_task_columns(trajectories)
    peers = _compare_with_peers(trajectories, rows["id"])
    nearest = peers.filter(col("is_success") != col("peer_is_success")).sort("similarity", "peer_identity")
    rows = rows.join(trajectories.select("id", "is_success"), on="id", how="left", maintain_order="left").join(
        nearest.select("id", "peer_id").unique("id", keep="last"), on="id", how="left", maintain_order="left"
    )
    pairs = rows.select(
        "row",
        chosen_id=pl.when("is_success").then("id").otherwise("peer_id"),
        rejected_id=pl.when("is_success").then("peer_id").when(~col("is_success")).then("id"),
    )
    return _compute_features(trajectories, peers, pairs)


def _add_task_columns(trajectories: pl.DataFrame) -> pl.DataFrame:
    """Add the statistics of each trajectory's task and model, in which duplicates count once."""
    is_peer = col("is_peer")
    is_success, is_failure = is_peer & col("is_success"), is_peer & ~col("is_success")
    overall_rate = is_success.sum() / is_peer.sum()
    # The trajectory's own task is omitted, so that its own return is no evidence for it.
    successes, attempts = (
        mask.sum().over("model") - mask.sum().over("model", "task_id") for mask in (is_success, is_peer)
    )
    model_rate = (successes + MODEL_PRIOR_COUNT * overall_rate) / (attempts + MODEL_PRIOR_COUNT)
    coverage = col("relative_coverage")
    max_task_count = (GENERIC_ANSWER_FRACTION * col("task_id").n_unique()).clip(2)
    is_generic_answer = col("task_id").n_unique().over("answer_codes") > max_task_count
    return (
        trajectories.with_columns(
            is_success=col("episode_return") > SUCCESS_THRESHOLD,
            # Some models write little, or in another language than the instruction.
            relative_coverage=col("instruction_coverage") - col("instruction_coverage").mean().over("model"),
        )
        .with_columns(
            is_peer=pl.struct("identity", "model", "is_success").is_first_distinct()
            & col("is_success").is_not_null()
            & (col("task_id") != ""),
            answer_codes=pl.when(is_generic_answer).then(pl.lit("")).otherwise("answer_codes"),
            action_count=col("action_codes").str.len_chars(),
        )
        .with_columns(
            success_count=is_success.sum().over("task_id"),
            failure_count=is_failure.sum().over("task_id"),
            task_asks_user=(is_peer & col("asks_user")).any().over("task_id"),
            coverage_deficit=pl.when(is_peer).then(coverage).max().over("task_id") - coverage,
            median_success_steps=col("steps").filter(is_success).median(),
            model_deficit=(1 - model_rate / overall_rate).clip(-1, 1),
            distinct_action_fraction=col("action_codes").str.split("").list.n_unique() / col("action_count"),
        )
    )


def _compare_with_peers(trajectories: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """Return the `similarity` of each of `ids` to a sample of its task's other runs, in actions and in outputs."""
    codes = "action_codes", "typed_codes", "answer_codes"
    columns = "id", "identity", "is_success", *codes
    # Identities are hashes, so their order is a sample that does not depend on the row order.
    peers = trajectories.filter("is_peer").sort("identity", "model")
    peers = peers.filter(pl.int_range(pl.len()).over("task_id", "is_success") < MAX_PEER_COUNT)
    table = (
        trajectories.filter(col("id").is_in(ids.implode()))
        .select("task_id", *columns)
        .join(peers.select("task_id", col(columns).name.prefix("peer_")), on="task_id")
        .filter(col("identity") != col("peer_identity"))
    )
    common_words = sum(_count_common_codes(table[name], table[f"peer_{name}"]) for name in codes[1:])
    word_count = pl.sum_horizontal(col(name, f"peer_{name}").str.len_chars() for name in codes[1:])
    action_count = pl.sum_horizontal(col("action_codes", "peer_action_codes").str.len_chars())
    common_actions = _count_common_codes(table["action_codes"], table["peer_action_codes"])
    similarities = 2 * common_actions / action_count, common_words / (word_count - common_words)
    similarity = pl.mean_horizontal(value.fill_nan(None) for value in similarities)
    return table.select("id", "is_success", "peer_id", "peer_identity", "peer_is_success", similarity=similarity)


def _compute_features(trajectories: pl.DataFrame, peers: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """A feature is 0 where it is undefined, as for a null side."""
    nearest = peers.group_by("id").agg(
        success_similarity=col("similarity").filter("peer_is_success").max(),
        failure_similarity=col("similarity").filter(~col("peer_is_success")).max(),
    )
    trajectories = trajectories.join(nearest, on="id", how="left")
    for side in SIDES:
        side_columns = trajectories.select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(side_columns, on=f"{side}_id", how="left", maintain_order="left")
    common_words = _count_common_codes(pairs["chosen_answer_codes"], pairs["rejected_answer_codes"])
    word_count = col("chosen_answer_codes").str.len_chars() + col("rejected_answer_codes").str.len_chars()
    pairs = pairs.with_columns(
        shared_action_count=_count_common_codes(pairs["chosen_action_codes"], pairs["rejected_action_codes"]),
        answer_similarity=common_words / (word_count - common_words),
    )
    values = {EVIDENCE_COLUMNS[name]: feature.value for name, feature in EVIDENCE_FEATURES.items()}
    return pairs.select(
        "row", *(value.cast(pl.Float32).fill_nan(0).fill_null(0).alias(name) for name, value in values.items())
    )


def _count_common_codes(first: pl.Series, second: pl.Series) -> pl.Expr:
    """Return the lengths of the longest common subsequences. For sorted sets, those are the intersections' sizes."""
    counts = pl.Series(dtype=pl.Int64)
    for start in range(0, len(first), _BATCH_SIZE):
        batches = (codes.slice(start, _BATCH_SIZE).fill_null("").to_list() for codes in (first, second))
        counts.append(pl.Series(cpdist(*batches, scorer=LCSseq.similarity), dtype=pl.Int64))
    return pl.lit(counts.rechunk())
