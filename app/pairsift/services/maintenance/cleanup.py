"""Deletion of the orphaned data that killed imports, exports and uploads leave."""

from pairsift.formats.sources.archives import delete_orphaned_extractions
from pairsift.services.exports.service import delete_orphaned_staging
from pairsift.services.imports.uploads import delete_expired_uploads
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.workspace import Workspace


def delete_all_orphaned_data(workspace: Workspace) -> None:
    delete_orphaned_data(workspace)
    delete_orphaned_staging(workspace)
    delete_expired_uploads(workspace)
    delete_orphaned_extractions()
