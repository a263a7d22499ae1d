"""Which distinct trajectories may be chosen or rejected, and with which return."""

import numpy as np
import polars as pl
from polars import col

from pairsift.core.pairing.candidates import CandidatePool, Indices, Mask, Returns
from pairsift.core.pairing.rules import PairingDecisions, Rules, normalize_tag


class SideEligibility:
    """If duplicates differ in return, the minimum counts for the chosen side and the maximum for the rejected side."""

    def __init__(self, pool: CandidatePool, rules: Rules, decisions: PairingDecisions) -> None:
        trajectories = pool.trajectories
        # Per candidate. One without a return is never paired, but its flags and vetoes apply to its duplicates.
        self.returns = _apply_corrected_returns(pool, decisions)
        has_return = ~np.isnan(self.returns)
        has_chosen_model, has_rejected_model = (
            has_return & pool.match_candidates("model", models) if models else has_return
            for models in (rules.chosen_models, rules.rejected_models)
        )
        tags = pool.tags.filter(~col("tag").is_in(list(map(normalize_tag, rules.ignore_gates))))
        is_choosable = has_chosen_model.copy()
        is_choosable[tags["candidate"].to_numpy()] = False

        # Per distinct trajectory, from here on.
        self.min_returns = pool.reduce_duplicates(np.fmin, self.returns)
        self.max_returns = pool.reduce_duplicates(np.fmax, self.returns)
        # The index of the candidate that represents it on each side, or -1.
        self.chosen = _find_minimum_candidates(pool, np.where(is_choosable, self.returns, np.nan))
        self.rejected = _find_minimum_candidates(pool, np.where(has_rejected_model, -self.returns, np.nan))
        is_flagged_chosen, is_flagged_rejected = (
            pool.reduce_duplicates(np.fmax, pool.match_candidates("identity", identities).astype(np.float64)) > 0
            for identities in (decisions.flagged_chosen, decisions.flagged_rejected)
        )
        all_true = np.ones(len(trajectories), np.bool_)
        # Runs without a model name may be by different models.
        has_model = ~pool.match_candidates("model", [""])[trajectories.starts] if rules.same_model else all_true
        self.can_be_chosen: Mask = ~is_flagged_chosen & (self.chosen >= 0) & has_model
        self.can_be_rejected: Mask = ~is_flagged_rejected & (self.rejected >= 0)
        # The (chosen, rejected) masks that each rule leaves, by its key in `UNPAIRED_REASONS`.
        self.masks_by_rule: dict[str, tuple[Mask, Mask]] = {
            "same_model": (has_model, all_true),
            "chosen_model": (trajectories.count_true(has_chosen_model) > 0, all_true),
            "rejected_model": (all_true, self.rejected >= 0),
            "tagged": (self.chosen >= 0, all_true),
            "flagged": (self.can_be_chosen, self.can_be_rejected),
        }


def _apply_corrected_returns(pool: CandidatePool, decisions: PairingDecisions) -> Returns:
    """A corrected return also applies to the duplicates that have no correction."""
    stored_returns: Returns = pool.table["episode_return"].to_numpy()
    if not decisions.returns:
        return stored_returns
    direct = pool.table["identity"].replace_strict(decisions.returns, default=None, return_dtype=pl.Float64).to_numpy()
    inherited = pool.reduce_duplicates(np.fmin, direct)[pool.trajectories.indices]
    return np.select([~np.isnan(direct), ~np.isnan(inherited)], [direct, inherited], stored_returns)


def _find_minimum_candidates(pool: CandidatePool, returns: Returns) -> Indices:
    trajectories = pool.trajectories
    candidates = np.flatnonzero(returns == trajectories.reduce_min(returns)[trajectories.indices])[::-1]
    first_candidates = np.full(len(trajectories), -1)
    first_candidates[trajectories.indices[candidates]] = candidates  # for a repeated index, the last assignment wins
    return first_candidates
