"""Presents an unpaired trajectory to the review screen as a pair that shows only its chosen side."""

from pairsift.core.trajectories.alignment import AlignmentColumn
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.models import SIDES
from pairsift.errors import NotFoundError
from pairsift.services.review.pair_view import PairView, build_trajectory_view
from pairsift.services.snapshots import PairRow, load_pair_row
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.models.datasets import Dataset
from pairsift.store.trajectories import StoredUnpairedRow, load_unpaired_row
from pairsift.store.workspace import Workspace


def load_review_row(workspace: Workspace, dataset: Dataset, row: int) -> PairRow:
    if dataset.has_pairs:
        return load_pair_row(workspace, dataset, row)
    return _get_unpaired_row(TrajectoryTable(workspace, dataset), row)


def _get_unpaired_row(table: TrajectoryTable, row: int) -> PairRow:
    """Return the table's row, with each column also under both sides' names: a flag applies to either side."""
    if not 0 <= row < len(table.trajectories):
        raise NotFoundError(f"{table.dataset.name} has no unpaired run {row}.")
    record = table.trajectories.row(row, named=True)
    side_columns = {f"{side}_{name}": value for side in SIDES for name, value in record.items()}
    return side_columns | record | {"pos_return": record["episode_return"]}


def build_unpaired_view(table: TrajectoryTable, row: int) -> PairView[StoredUnpairedRow]:
    dataset, stored = table.dataset, load_unpaired_row(table.workspace, table.dataset, row)
    view = build_trajectory_view(stored.trajectory.parse_trajectory(dataset), CoordinateSystem(dataset.coordinates))
    columns = [AlignmentColumn(step.index, None, same=True) for step in view.steps]
    return PairView(_get_unpaired_row(table, row), stored, {"chosen": view}, columns)
