"""No schema change. The revision triggers `store/recompute.py`, and locks out versions that derive the old values."""

from alembic import op

from pairsift.store.manifests import realign_manifest

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    connection = op.get_bind()
    for dataset_id in connection.exec_driver_sql("SELECT id FROM dataset WHERE state = 'ready'").scalars().all():
        realign_manifest(connection, dataset_id)
