"""Each planted defect is detectable from the parquet rows alone, in exactly the rows that the manifest lists."""

import json
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pytest

Row = dict[str, Any]


class Side(NamedTuple):
    instruction: str
    responses: list[str]
    metadata: dict[str, Any]
    last_status: str
    last_screenshot: bytes

    @property
    def tag(self) -> str | None:
        return self.metadata.get("exclude_reason")

    @property
    def longest_repeat(self) -> int:
        return max(len(list(same)) for _, same in groupby(text.partition("<tool_call>")[2] for text in self.responses))

    def ends_with(self, *fragments: str) -> bool:
        return any(fragment in self.responses[-1] for fragment in fragments)


def parse_sides(row: Row) -> tuple[Side, Side]:
    def parse_side(steps: list[Row], metadata: str) -> Side:
        return Side(
            instruction=steps[0]["prompt"].split("Instruction: ")[1].split("\n\nPrevious actions:")[0],
            responses=[step["response"] for step in steps],
            metadata=json.loads(metadata)["others"],
            last_status=steps[-1]["status"],
            last_screenshot=row["processed_images"][steps[-1]["image_indices"][-1]],
        )

    split = row["n_chosen_steps"]
    return parse_side(row["steps"][:split], row["chosen_metadata"]), parse_side(
        row["steps"][split:], row["rejected_metadata"]
    )


DEFECTS: dict[str, Callable[[Side, Side], bool]] = {
    "instruction_mismatch": lambda chosen, rejected: chosen.instruction != rejected.instruction,
    "chosen_is_student": lambda chosen, _: chosen.metadata["model_id"] == "demo-student",
    "chosen_prose_ending": lambda chosen, _: not chosen.ends_with("<tool_call>"),
    "chosen_no_submit": lambda c, _: c.ends_with("<tool_call>") and not c.ends_with('"terminate"', '"answer"'),
    "rejected_loops": lambda _, rejected: rejected.tag == "footgun:loop" and rejected.longest_repeat >= 3,
    "rejected_incomplete": lambda _, rejected: rejected.tag == "incomplete" and rejected.last_status == "truncated",
    "rejected_gives_up": lambda _, r: r.tag == "self_reported_failure" and r.ends_with('"status": "failure"'),
    "rejected_shorter": lambda chosen, rejected: len(rejected.responses) < len(chosen.responses),
    "partial_credit": lambda c, r: round(c.metadata["episode_return"] - r.metadata["episode_return"], 3) == 0.667,
    "same_ending": lambda chosen, rejected: chosen.last_screenshot == rejected.last_screenshot,
}


def read_planted_rows(directory: Path, defect: str) -> list[int]:
    rows = [entry["row"] for entry in json.loads((directory / "pairs.json").read_text()) if defect in entry["planted"]]
    assert rows
    return rows


@pytest.mark.parametrize("defect", DEFECTS)
def test_manifest_lists_the_rows_of_each_defect(
    defect: str, demo_output_directory: Path, demo_records: list[Row]
) -> None:
    matching_rows = [index for index, row in enumerate(demo_records) if DEFECTS[defect](*parse_sides(row))]

    assert matching_rows == read_planted_rows(demo_output_directory, defect)


def test_duplicates_equal_an_earlier_row(demo_output_directory: Path, demo_records: list[Row]) -> None:
    matching_rows = [index for index, row in enumerate(demo_records) if row in demo_records[:index]]

    assert matching_rows == read_planted_rows(demo_output_directory, "duplicate")


def test_reused_chosen_trajectories_have_several_rejected_trajectories(
    demo_output_directory: Path, demo_records: list[Row]
) -> None:
    pairs = [parse_sides(row) for row in demo_records]
    matching_rows = [
        index
        for index, (chosen, rejected) in enumerate(pairs)
        if any(other_chosen == chosen and other_rejected != rejected for other_chosen, other_rejected in pairs)
    ]

    assert matching_rows == read_planted_rows(demo_output_directory, "chosen_reused")


def test_chosen_trajectories_have_no_exclusion_tag(demo_records: list[Row]) -> None:
    assert {parse_sides(row)[0].tag for row in demo_records} == {None}
