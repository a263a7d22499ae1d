"""Escaping of untrusted text. The tests iterate over all routes, so they cover new pages too."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from fastapi.routing import iter_route_contexts
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

from pairsift.store import team
from support import data

# Without slashes or control characters, so that it can be a name too.
NAME = "=1+1\"'><img src=x planted=1>{{ 7*191 }}{% raw %}[a](javascript:planted)"
SCRIPT = "</textarea></title></script><script planted>alert(1)</script>"
TEXT = f"{NAME}{SCRIPT}\r\nX-Planted: 1\x1b[2J\x07\x9b\u202e\n---\n# planted"
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


class InjectionDetector(HTMLParser):
    """Collects the elements and attributes that the hostile text injected."""

    def __init__(self, html):
        super().__init__()
        self.injections = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            if "planted" in name or (name in ("href", "src") and re.match("javascript:|x$", value or "")):
                self.injections.append((tag, name, value))
            if name.startswith(("on", "hx-on", "hx-vals", "hx-trigger")) and "planted" in (value or ""):
                self.injections.append((tag, name, value))


@pytest.fixture
def hostile_dataset_url(workspace, import_dataset, run_cli, monkeypatch):
    def make_hostile_trajectory(x, **options):
        responses = (
            data.make_tap(x, 5, TEXT),
            data.make_tool_call(TEXT, text=TEXT),
            data.make_tool_call("answer", TEXT, **{TEXT: TEXT}),
            TEXT,
        )
        return data.make_trajectory(*responses, instruction=TEXT, model=TEXT, tags=TEXT, **options)

    valid_pairs = [
        data.make_pair(make_hostile_trajectory(x), make_hostile_trajectory(900, score=0.0), task=task)
        for x, task in ((5, TEXT), (99, TEXT), (200, NAME))
    ]
    import_dataset([*valid_pairs, valid_pairs[0] | {"chosen_metadata": TEXT}], "set")
    assert run_cli("rename", NAME).status == 0
    team.add_member(workspace, NAME, "curator", "tester")
    assert run_cli("keep", "--row", 0).status == 0
    monkeypatch.setenv("PAIRSIFT_CURATOR", NAME)
    for decision in (["veto", "--row", 0], ["flag", "--row", 0], ["keep", "--row", 1]):
        assert run_cli(*decision, "--reason", TEXT).status == 0
    return f"/datasets/{quote(NAME, safe='')}"


def test_hostile_text_is_escaped_in_every_page_and_header(client, hostile_dataset_url, run_cli, tmp_path):
    assert run_cli("export", tmp_path / NAME).status == 0
    client.post(f"/api{hostile_dataset_url}/views", json={"name": NAME, "filter": "app:x"})
    values = {"name": quote(NAME, safe=""), "row": "0", "side": "chosen", "export_id": "1", "number": "1"}
    escaped_count = 0
    for route in iter_route_contexts(client.app.routes):
        if "GET" not in (route.methods or ()) or route.path == "/openapi.json":
            continue
        path = re.sub(r"\{(\w+)[^}]*\}", lambda part: values.get(part[1], values["name"]), route.path)
        echoed = dict.fromkeys(("q", "where", "id", "typed"), TEXT) | {"dataset": NAME}
        for query in ({}, echoed):
            response = client.get(path, params=query, headers={"Accept": "text/html"})
            assert response.status_code < 500, path
            assert not any(map(CONTROL_CHARACTERS.search, response.headers.values())), path
            if "html" in response.headers.get("content-type", ""):
                assert InjectionDetector(response.text).injections == [], path
                assert "&gt;1337" not in response.text, path
                escaped_count += "&lt;img src=x planted=1&gt;" in response.text
    assert escaped_count > 20


def test_hostile_text_is_escaped_in_browser(page, hostile_dataset_url):
    page.goto(f"{hostile_dataset_url}/pairs/0")
    page.get_by_text("{{ 7*191 }}").first.wait_for()
    for key in "ArrowRight", "j", "e":
        page.keyboard.press(key)
    page.wait_for_load_state("networkidle")
    assert page.locator("[planted]").count() == 0


def test_hostile_text_is_not_a_csv_formula(client, hostile_dataset_url):
    text = client.get("/api/decisions/file", params={"format": "csv"}).content.decode("utf-8-sig")
    values = [value for row in csv.reader(io.StringIO(text, newline="")) for value in row]
    assert sum("planted" in value for value in values) >= 6
    assert not [value for value in values if value.startswith(("=", "+", "@"))]


def test_hostile_text_is_escaped_in_dataset_card(hostile_dataset_url, run_cli, tmp_path):
    assert run_cli("export", tmp_path / "out").status == 0
    card = DatasetCard.load(tmp_path / "out/README.md")
    html = MarkdownIt("commonmark").enable("table").render(card.text)
    assert "planted" in html
    assert InjectionDetector(html).injections == []
    assert "<h1>planted" not in html
    assert "X-Planted" not in card.data.to_dict()
    assert not CONTROL_CHARACTERS.search(card.text)
    assert TEXT in [row["task_id"] for row in data.read_export(tmp_path / "out")]


def test_hostile_text_is_escaped_in_terminal(hostile_dataset_url, run_cli, tmp_path):
    commands = ["list", "history", "audit", "datasets", "agreement", "repairs", "leakage", "team list"]
    for command in [
        *map(str.split, commands),
        ["verify", tmp_path / "sources/set.parquet"],
        ["list", "--dataset", TEXT],
    ]:
        result = run_cli(*command)
        assert result.out + result.err
        assert not CONTROL_CHARACTERS.search(result.out + result.err), command
    assert json.loads(run_cli("list", "--json").out)[0]["task_id"] == TEXT


@pytest.mark.parametrize(
    "stored", [b"<!doctype html><script>alert(1)</script>", b'<svg xmlns="http://www.w3.org/2000/svg" onload="x()"/>']
)
def test_stored_image_that_is_html_or_svg_is_never_served(client, import_dataset, workspace, stored):
    import_dataset([data.make_pair(data.make_trajectory(data.DONE, screenshots=[stored]))])
    (path,) = [path for path in workspace.screenshots.list_files() if path.read_bytes() == stored]
    for key in (path.name, f"{path.stem}.svg", f"{path.stem}.html", f"{path.stem}.png", "..%2Fpairsift.sqlite"):
        for kind in ("screenshots", "thumbnails"):
            assert client.get(f"/{kind}/{key}").status_code == 404


def test_image_with_markup_inside_is_served_only_as_an_image(client, import_dataset, workspace):
    import_dataset(
        [
            data.make_pair(
                data.make_trajectory(data.DONE, screenshots=[data.make_png(77) + b"<script>alert(1)</script>"])
            )
        ]
    )
    (path,) = [path for path in workspace.screenshots.list_files() if b"<script>" in path.read_bytes()]
    headers = client.get(f"/screenshots/{path.name}").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("image/png", "nosniff")
