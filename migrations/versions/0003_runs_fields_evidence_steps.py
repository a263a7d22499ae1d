"""Runs without tokens, user fields, evidence, a judge's opinions and decisions on steps.

`store/recompute.py` then fills the derived columns and tables.
"""

import re

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_unrendered_run_columns()
    _create_field_table()
    _create_judge_tables()
    _add_evidence()
    _add_step_decision_columns()
    _rewrite_saved_views()


def _add_unrendered_run_columns() -> None:
    op.add_column("dataset", sa.Column("has_tokens", sa.Boolean(), nullable=False, server_default="1"))
    op.add_column("trajectory", sa.Column("checker_reason", sa.String(), nullable=False, server_default=""))
    op.add_column("trajectory", sa.Column("app", sa.String(), nullable=False, server_default=""))


def _create_field_table() -> None:
    op.create_table(
        "field",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=True),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )


def _create_judge_tables() -> None:
    op.create_table(
        "judge_request",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=False),
        sa.Column("runs", sa.JSON(), nullable=False),
        sa.Column("text_token_count", sa.Integer(), nullable=False),
        sa.Column("min_image_token_count", sa.Integer(), nullable=False),
        sa.Column("rubric_field", sa.String(), nullable=False),
        sa.Column("rubric_question", sa.String(), nullable=False),
        sa.Column("opinions", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "judge_opinion",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("identity", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("probability", sa.Float(), nullable=True),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("first_wrong_step", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("identity"),
        sqlite_autoincrement=True,
    )


def _add_evidence() -> None:
    for name, data_type, default in (
        ("action_codes", sa.String(), ""),
        ("typed_codes", sa.String(), ""),
        ("answer_codes", sa.String(), ""),
        ("instruction_coverage", sa.Float(), "0"),
        ("hedge_count", sa.Integer(), "0"),
        ("reports_failure", sa.Boolean(), "0"),
        ("asks_user", sa.Boolean(), "0"),
    ):
        op.add_column("trajectory", sa.Column(name, data_type, nullable=False, server_default=default))
    op.create_table(
        "evidence",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )


def _add_step_decision_columns() -> None:
    op.add_column("decision", sa.Column("response", sa.String(), nullable=False, server_default=""))
    op.add_column("decision_subject", sa.Column("steps", sa.String(), nullable=True))
    op.add_column("trajectory", sa.Column("original_steps", sa.String(), nullable=False, server_default=""))


def _rewrite_saved_views() -> None:
    """`suspicion` includes the evidence from this schema on, and `signal_weight` has its former value."""
    connection = op.get_bind()
    for name, text in connection.exec_driver_sql("SELECT name, filter FROM saved_view").all():
        renamed = re.sub(r"(?i)\bsuspicion(?=\s*[:<>=!])", "signal_weight", text)
        connection.exec_driver_sql("UPDATE saved_view SET filter = ? WHERE name = ?", (renamed, name))
