"""The `agreement` command."""

from dataclasses import astuple

from pairsift.cli.options import DatasetScopeOption, JsonOption, WorkspaceOption, app, open_dataset_scope
from pairsift.cli.output import print_json, print_line, print_table
from pairsift.utils.text import format_count
lazy from pairsift.services.decisions.agreement import build_agreement_report


@app.command("agreement")
def show_agreement(
    workspace: WorkspaceOption = None, dataset: DatasetScopeOption = None, json: JsonOption = False
) -> None:
    """Show the open disagreements, Krippendorff's alpha, and activity per curator."""
    report = build_agreement_report(*open_dataset_scope(workspace, dataset))
    if json:
        print_json(report)
        return
    for noun, agreement in ("pair", report.agreement["pairs"]), ("chosen run", report.agreement["runs"]):
        alpha = "undefined" if agreement.alpha is None else f"{agreement.alpha:.3f}"
        shared = format_count(agreement.shared, noun)
        print_line(f"{shared} judged by two or more curators: {agreement.agreed:,} agreed, alpha {alpha}.")
    print_line()
    print_line(f"{format_count(len(report.disagreements), 'disagreement')} to settle.")
    table_rows = []
    for item in report.disagreements:
        ratings = (f"{vote.curator}: {vote.action if vote.value is None else vote.value}" for vote in item.decisions)
        subject = f"run {item.identity}" if item.row is None else f"row {item.row}"
        table_rows.append((item.dataset, subject, item.task_id, ", ".join(ratings)))
    if table_rows:
        print_table(("dataset", "subject", "task", "decisions"), table_rows)
    if report.curators:
        print_line()
        headers = "curator", "decisions", "keeps", "vetoes", "flags", "approvals", "notes", "in bulk", "last"
        print_table(headers, map(astuple, report.curators))
