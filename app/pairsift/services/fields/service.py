"""Adds, lists and removes fields. An imported field is keyed by identity, and applies to every dataset."""

import polars as pl
from polars import col

from pairsift.core.fields.id_matching import resolve_ids
from pairsift.core.fields.values import (
    ID_COLUMNS,
    KEY_SEPARATOR,
    FieldSubject,
    convert_column,
    get_field_type,
    normalize_field_name,
    unify_types,
)
from pairsift.errors import NotFoundError, UserError
from pairsift.formats.field_tables import MISSING_ID_MESSAGE, normalize_columns, read_field_table
from pairsift.schemas.fields import FieldImportResult, ImportedField
from pairsift.store.datasets import list_datasets, require_ready_dataset
from pairsift.store.fields import StoredField, delete_imported_field, insert_fields, load_id_aliases, read_fields
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count


def import_field_file(workspace: Workspace, dataset: Dataset | None, data: bytes) -> FieldImportResult:
    return add_fields(workspace, dataset, read_field_table(data))


def add_fields(workspace: Workspace, dataset: Dataset | None, frame: pl.DataFrame) -> FieldImportResult:
    """Store each column of `frame` as a field of the runs in its `run_id` column, or of the pairs in `pair_id`.

    The ids are looked up in `dataset`, or in every dataset if it is None. A row replaces the stored values of its
    id, and a null clears one. Nothing is stored if `UserError` is raised.
    """
    frame = normalize_columns(frame)
    ids = _extract_ids(frame)
    subject = ID_COLUMNS[ids.name]
    datasets = [require_ready_dataset(dataset)] if dataset else list_datasets(workspace)
    identities = resolve_ids(ids, load_id_aliases(workspace, datasets, subject))
    unmatched_ids = ids.filter(identities.is_null()).drop_nulls().unique(maintain_order=True).to_list()
    if not identities.count():
        example = f", such as {unmatched_ids[0]}," if unmatched_ids else ""
        scope = dataset.name if dataset else "the workspace"
        raise UserError(f"No {ids.name} of the table{example} matches a {subject} of {scope}. Check the id column.")
    columns, notices = _convert_columns(frame.drop(ids.name))
    if ids.has_nulls():
        notices.append(f"Skipped {format_count(ids.null_count(), 'row')} without a {ids.name}.")
    if subject == "run" and (names := [name for name in ("return", "task_id") if name in columns]):
        notices.append(
            f"As a field, {' or '.join(names)} does not change a run's own. To set that of ATIF runs, save the table "
            "as fields.csv in their directory and import them again."
        )
    tables = {column.name: _merge_duplicates(column, ids, identities) for column in columns}
    return FieldImportResult(
        subject=subject,
        matched_count=identities.drop_nulls().n_unique(),
        unmatched_count=len(unmatched_ids),
        unmatched=unmatched_ids,
        fields=_upsert_fields(workspace, subject, tables, notices),
        notices=notices,
    )


def remove_field(workspace: Workspace, name: str) -> str:
    """Remove the imported field `name` from every dataset, and return its normalized name."""
    name = normalize_field_name(name)
    with workspace.open_write_session() as session:
        if not delete_imported_field(session, name):
            raise NotFoundError(
                f"There is no imported field {name}. A source's columns and metadata cannot be removed; "
                "`pairsift fields list` gives each field's origin."
            )
    return name


def _extract_ids(frame: pl.DataFrame) -> pl.Series:
    names = [name for name in ID_COLUMNS if name in frame]
    if len(names) > 1:
        raise UserError("The table has both run_id and pair_id. Drop the one that its fields do not describe.")
    if not names:
        raise UserError(MISSING_ID_MESSAGE)
    if [column.name for column in convert_column(frame[names[0]])] != names:
        raise UserError(f"The column {names[0]} has type {frame.schema[names[0]]}. Convert it to text.")
    return frame[names[0]].cast(pl.String).str.strip_chars().replace("", None)


def _convert_columns(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    converted = {column.name: list(convert_column(column)) for column in frame}
    columns = [column for members in converted.values() for column in members]
    if not columns:
        raise UserError("The table has no column of numbers, booleans or text besides the ids. Add one.")
    if len({column.name for column in columns}) < len(columns):
        raise UserError("A struct member and a column have the same dotted name. Rename one.")
    notices = [f"Skipped {name}: a field cannot be {frame.schema[name]}." for name in converted if not converted[name]]
    for column in columns:
        if column.dtype == pl.String:
            texts = column.filter(column.str.replace(",", ".").cast(pl.Float64, strict=False).is_null()).drop_nulls()
            if 0 < len(texts) < column.count() / 2:
                notices.append(f"{column.name} is text, because {texts[0][:40]!r} is not a number.")
    return normalize_columns(pl.DataFrame(columns)), notices


def _merge_duplicates(column: pl.Series, ids: pl.Series, identities: pl.Series) -> pl.DataFrame:
    """Return one `identity` and `value` for each matched id. Raises `UserError` if its rows disagree."""
    table = pl.DataFrame({"identity": identities, "id": ids, "value": column}).drop_nulls("identity")
    if table["identity"].is_unique().all():
        return table.drop("id")
    distinct = table.drop_nulls("value").unique(["identity", "value"], keep="first", maintain_order=True)
    conflicts = distinct.filter(col("identity").is_duplicated())
    if len(conflicts):
        first, second = conflicts.filter(identity=conflicts["identity"][0]).head(2).rows(named=True)
        alias = f" (the same as {second['id']})" if second["id"] != first["id"] else ""
        raise UserError(
            f"The {ids.name} {first['id']}{alias} has two values of {column.name}: {first['value']!r:.60} and "
            f"{second['value']!r:.60}. Remove one of its rows."
        )
    return table.group_by("identity", maintain_order=True).agg(col("value").drop_nulls().first())


def _upsert_fields(
    workspace: Workspace, subject: FieldSubject, tables: dict[str, pl.DataFrame], notices: list[str]
) -> list[ImportedField]:
    """Appends to `notices` how many stored values change."""
    imported = []
    with workspace.open_write_session() as session:
        stored = {
            field.name: field.values for field in read_fields(session, [], names=tables) if field.subject == subject
        }
        for name, table in tables.items():
            previous = stored.get(name, table.clear())
            # A value for an identity also replaces those of its own ids.
            stored_keys = col("identity"), col("identity").str.split(KEY_SEPARATOR).list.first()
            retained = previous.filter(~key.is_in(table["identity"].implode()) for key in stored_keys)
            old_type, new_type = (get_field_type(part.schema["value"]) for part in (retained, table))
            if len(retained) and table["value"].count() and old_type not in (new_type, "text"):
                raise UserError(
                    f"The field {name} has type {old_type}, but the table's column has type {new_type}. Correct or "
                    f"rename the column, or run `pairsift fields remove {name}` first."
                )
            replaced = previous.join(table, on="identity")
            old_values, new_values = unify_types([replaced["value"], replaced["value_right"]])
            if changed_count := int(old_values.ne_missing(new_values).sum()):
                notices.append(f"Replaced {format_count(changed_count, 'stored value')} of {name}.")
            values = pl.concat(unify_types([retained["value"], table["value"]]))
            merged = pl.DataFrame({"identity": pl.concat([retained["identity"], table["identity"]]), "value": values})
            delete_imported_field(session, name, subject)
            insert_fields(session, None, [StoredField(subject, name, "import", merged.drop_nulls())])
            field_type = get_field_type(values.dtype)
            imported.append(ImportedField(name=name, type=field_type, value_count=table["value"].count()))
    return imported
