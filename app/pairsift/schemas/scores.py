"""The `--json` output of `pairsift score` and `pairsift train`."""

from pairsift.schemas.base import ResponseModel


class ScoredPair(ResponseModel):
    """The optional fields are None without a reference model."""

    row: int
    task_id: str
    chosen_logp: float
    rejected_logp: float
    chosen_reference_logp: float | None
    rejected_reference_logp: float | None
    reward_margin: float | None
    dpo_loss: float | None
    correct: bool | None
    chosen_step_logps: list[float]
    rejected_step_logps: list[float]
    chosen_reference_step_logps: list[float] | None
    rejected_reference_step_logps: list[float] | None


class TrainingResult(ResponseModel):
    checkpoint: str
    log: list[dict[str, int | float | None]]
