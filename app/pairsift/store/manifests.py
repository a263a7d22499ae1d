"""Moving stored pairs.json entries to the rows that they describe."""

import json

from sqlalchemy import Connection

from pairsift.core.manifest_matching import extract_attributes, match_entries

# Raw SQL, since a migration runs it on an earlier schema.
_HAS_ENTRIES = "SELECT 1 FROM pair_content WHERE dataset_id = ? AND manifest_entry NOTNULL LIMIT 1"
_SELECT_ROWS = """
    SELECT pair.row, content.manifest_entry, pair.task_id, pair.identity, pair.margin,
        chosen.identity AS "chosen.identity", rejected.identity AS "rejected.identity",
        chosen.model AS "chosen.model_id", rejected.model AS "rejected.model_id",
        chosen.steps AS "chosen.steps", rejected.steps AS "rejected.steps",
        pair.pos_return AS "chosen.episode_return", pair.neg_return AS "rejected.episode_return"
    FROM pair
    JOIN pair_content AS content USING (dataset_id, row)
    JOIN trajectory AS chosen ON chosen.id = pair.chosen_id
    JOIN trajectory AS rejected ON rejected.id = pair.rejected_id
    WHERE pair.dataset_id = ? ORDER BY pair.row
"""
_UPDATE_ENTRY = "UPDATE pair_content SET manifest_entry = ? WHERE dataset_id = ? AND row = ?"


def realign_manifest(connection: Connection, dataset_id: int) -> None:
    """Entries are first stored by index. Move or clear those that `match_entries` assigns differently."""
    if not connection.exec_driver_sql(_HAS_ENTRIES, (dataset_id,)).first():
        return
    rows = [dict(row) for row in connection.exec_driver_sql(_SELECT_ROWS, (dataset_id,)).mappings()]
    entries = [extract_attributes(json.loads(row["manifest_entry"] or "null")) for row in rows]
    updates = [
        (None if entry_index is None else rows[entry_index]["manifest_entry"], dataset_id, rows[index]["row"])
        for index, entry_index in enumerate(match_entries(entries, rows))
        if entry_index != index
    ]
    if updates:
        connection.exec_driver_sql(_UPDATE_ENTRY, updates)
