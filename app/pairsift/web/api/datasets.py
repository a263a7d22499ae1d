"""API routes that list, change and remove datasets."""

from fastapi import APIRouter

from pairsift.schemas.datasets import DatasetChange, DatasetRemovalResponse, DatasetResponse
from pairsift.services.datasets import remove_dataset
from pairsift.store import datasets
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.web.dependencies import CurrentDataset, CurrentJobManager, CurrentUser, CurrentWorkspace
from pairsift.web.security.path_redaction import redact_paths

router = APIRouter(tags=["datasets"])


@router.get("/datasets")
def list_datasets(workspace: CurrentWorkspace, user: CurrentUser) -> list[DatasetResponse]:
    """Every dataset, with the state of its import and of its screenshot scan."""
    return [redact_paths(user, DatasetResponse.from_dataset(dataset)) for dataset in datasets.list_datasets(workspace)]


@router.get("/datasets/{name}", name="show_dataset")
def get_dataset(dataset: CurrentDataset, user: CurrentUser) -> DatasetResponse:
    """One dataset. It is complete when its `state` is `ready`."""
    return redact_paths(user, DatasetResponse.from_dataset(dataset))


@router.patch("/datasets/{name}", name="change_dataset")
def patch_dataset(workspace: CurrentWorkspace, dataset: CurrentDataset, change: DatasetChange) -> DatasetResponse:
    """Rename a dataset, or set its student or tokenizer."""
    if values := change.model_dump(exclude_none=True):
        datasets.update_dataset(workspace, dataset, **values)
    return DatasetResponse.from_dataset(datasets.find_dataset(workspace, change.name or dataset.name))


@router.delete("/datasets/{name}", name="remove_dataset")
def delete_dataset(
    workspace: CurrentWorkspace, job_manager: CurrentJobManager, dataset: CurrentDataset, force: bool = False
) -> DatasetRemovalResponse:
    """Remove a dataset. Its decisions and exports stay. 409 if it cancels repairs or deletes scores, unless `force`."""
    remove_dataset(workspace, dataset, force)
    job_manager.start_job("chore", "Giving space back", lambda _: delete_orphaned_data(workspace))
    return DatasetRemovalResponse(removed=dataset.name)
