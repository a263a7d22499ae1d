"""A signal that is defined in one file appears in the command line, the API and the pages."""

import importlib
import sys

import polars as pl
import pytest

from pairsift.core.audit import signals
from support.data import make_pair

MODULE_SOURCE = """
import polars as pl

from pairsift.core.audit.signals import FindingText, register_signal


@register_signal(
    name="mail_task",
    label="task in {app}",
    description="The task belongs to the mail app.",
    weight=5,
    finding=FindingText("fault", 1, "In {pairs} the task is about mail.", "Its checker is unreliable."),
)
def detect_mail_task() -> pl.Expr:
    return pl.col("app") == "mail"
"""


@pytest.fixture
def dataset(import_dataset, tmp_path, monkeypatch):
    """Row 1 has the signal of a module that is added to the signals package."""
    (tmp_path / "mail.py").write_text(MODULE_SOURCE)
    monkeypatch.setattr(signals, "__path__", [*signals.__path__, str(tmp_path)])
    module = importlib.import_module(f"{signals.__name__}.mail")
    try:
        yield import_dataset([make_pair(), make_pair(task="mail.Send")])
    finally:
        del signals.SIGNALS["mail_task"], sys.modules[module.__name__]


def test_new_signal_appears_in_cli(dataset, run_cli):
    (pair,) = run_cli("list", "--where", "signal:mail_task", "--json").json
    assert (pair["row"], pair["signals"]) == (1, ["mail_task"])
    assert run_cli("audit", "--json").json["signals"]["mail_task"] == 1
    output = run_cli("audit").out
    assert "In 1 pair the task is about mail." in output
    assert 'where = "-signal:mail_task"' in output


def test_new_signal_appears_in_api(dataset, client):
    def get_json(path, **parameters):
        return client.get(f"/api/datasets/set/{path}", params=parameters).json()

    assert [pair["row"] for pair in get_json("pairs", q="is:suspect")["pairs"]] == [1]
    assert get_json("audit")["findings"][0]["why"] == "Its checker is unreliable."
    assert get_json("facets")["facets"]["signal"] == [{"value": "mail_task", "pairs": 1, "term": "signal:mail_task"}]
    assert get_json("completions", typed="signal:mail")["options"] == [
        {"text": "mail_task", "help": "The task belongs to the mail app.", "pairs": 1}
    ]


def test_new_signal_appears_in_pages(dataset, client):
    overview = client.get("/datasets/set").text
    assert "In 1 pair the task is about mail." in overview
    assert "The task belongs to the mail app." in overview
    assert "task in mail" in client.get("/datasets/set/pairs").text
    assert "task in mail" in client.get("/datasets/set/pairs/1").text


def test_duplicate_signal_name_is_rejected():
    with pytest.raises(ValueError, match="'duplicate' is already registered"):
        signals.register_signal(name="duplicate", label="", description="", weight=0)(lambda: pl.lit(True))
