"""Start-up imports, and consistency of the docs with the code."""

import re
import subprocess
import sys
from pathlib import Path

import typer

from pairsift.cli import app

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "app" / "pairsift"
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_line_starts_without_heavy_libraries():
    script = "import sys, pairsift.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"pyarrow", "polars", "sqlalchemy", "fastapi", "numpy", "torch", "transformers"} & set(loaded)


def test_import_service_does_not_load_browsing_libraries():
    script = "import sys, pairsift.services.imports.service; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "pyarrow" in loaded
    assert not {"polars", "fastapi", "datasets", "transformers"} & set(loaded)


def list_commands(group, prefix="pairsift"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from list_commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def test_every_command_and_option_is_documented():
    manual = "\n".join(path.read_text() for path in DOCS)
    commands = dict(list_commands(typer.main.get_command(app)))
    assert [name for name in commands if not re.search(rf"{name}(?![\w-])", manual)] == []
    undocumented = [
        (name, option.opts[0])
        for name, command in commands.items()
        for option in command.params
        if option.opts[0].startswith("--") and not any(flag in manual for flag in option.opts + option.secondary_opts)
    ]
    assert undocumented == []


def test_every_command_takes_the_common_options():
    missing_options = [
        (name, flag)
        for name, command in list_commands(typer.main.get_command(app))
        for flag in ("--workspace", "--json")
        if not any(flag in option.opts for option in command.params)
    ]
    assert missing_options == [("pairsift serve", "--json")]


def test_doc_links_resolve_and_readme_lists_every_page():
    links = [(path, link) for path in DOCS for link in re.findall(r"\]\((?!http)([^)#]+)", path.read_text())]
    assert [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []
    assert [page.name for page in DOCS[1:] if f"docs/{page.name}" not in DOCS[0].read_text()] == []


def test_the_files_that_the_docs_name_exist():
    named = {name for path in DOCS for name in re.findall(r"`(\w+/[\w/]+\.py)`", path.read_text())}
    assert named
    assert [name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()] == []
