"""docs/audit.md and docs/known-issues.md match the program's behavior."""

import re
import shlex
from pathlib import Path

from pairsift.core.audit.signals import SIGNALS
from support.data import DONE, make_pair, make_tap, make_trajectory

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_every_signal_is_documented():
    text = (DOCS_DIRECTORY / "audit.md").read_text()

    assert [name for name in SIGNALS if f"| `{name}` |" not in text] == []


def test_every_audit_key_is_documented(import_dataset, run_cli, demo_directory):
    import_dataset(demo_directory)
    text = (DOCS_DIRECTORY / "audit.md").read_text()
    keys = run_cli("audit", "--json").json

    assert [
        key for key in keys if f"`{key}`" not in text and f"`{re.sub('chosen|rejected', 'SIDE', key)}`" not in text
    ] == []


def test_known_issues_commands_run_and_fix_the_demo(import_dataset, run_cli, demo_directory, tmp_path, monkeypatch):
    import_dataset(demo_directory, "demo")
    monkeypatch.chdir(tmp_path)
    before = run_cli("audit", "--json").json
    for language, block in re.findall(
        r"```(sh|toml)\n(.*?)```", (DOCS_DIRECTORY / "known-issues.md").read_text(), re.DOTALL
    ):
        if language == "toml":
            Path(block.split()[1]).write_text(block)
            continue
        for line in block.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = run_cli(*arguments)
            assert (program, result.status) == ("pairsift", 0), (line, result.err)

    import_dataset(tmp_path / "curated", "curated")
    after = run_cli("audit", "--dataset", "curated", "--json").json
    for name in ("duplicate", "chosen_is_student", "chosen_no_submit", "chosen_prose_ending"):
        assert before["signals"][name] > after["signals"][name] == 0
    assert before["shortcuts"]["length"]["accuracy"] > after["shortcuts"]["length"]["accuracy"] == 0.5
    assert max(map(int, after["chosen_reuse"])) <= 2
    assert run_cli("audit", "--dataset", "pooled", "--json").json["pairs"]


def test_lower_margin_restores_partial_credit_pairs(import_dataset, run_cli):
    first, second, third, fourth = (
        make_trajectory(make_tap(index * 200, 100), DONE, score=1 - index / 3) for index in range(4)
    )
    import_dataset([make_pair(first, third), make_pair(second, fourth)])
    assert run_cli("pair", "finer", "--margin", "0.25", "--per-task", "6").status == 0

    before, after = (run_cli("audit", "--dataset", name, "--json").json for name in ("set", "finer"))

    assert "partial_credit" in [finding["name"] for finding in before["findings"]]
    assert "partial_credit" not in [finding["name"] for finding in after["findings"]]
    assert after["margins"] == {"1.000": 1, "0.667": 2, "0.333": 3}
