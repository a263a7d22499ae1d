"""Error pages for invalid URLs and internal errors."""

from fastapi.testclient import TestClient

from support import data

HTML_HEADERS = {"accept": "text/html"}


def test_internal_error_uses_requested_format_and_hides_exception_text(import_dataset, client, monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("a secret")

    import_dataset(data.make_pairs(1))
    monkeypatch.setattr("pairsift.web.pages.review.build_pair_view", raise_error)
    lenient_client = TestClient(client.app, base_url="http://localhost", raise_server_exceptions=False)
    page, fragment, plain = (
        lenient_client.get("/datasets/set/pairs/0", headers=headers)
        for headers in (HTML_HEADERS, {"hx-request-type": "partial"}, {})
    )
    for response in (page, fragment, plain):
        assert response.status_code == 500
        assert "a bug in pairsift" in response.text
        assert "a secret" not in response.text
        assert "content-security-policy" in response.headers
    assert "All datasets" in page.text
    assert fragment.headers["hx-retarget"] == "#notices"
    assert list(plain.json()) == ["detail"]


def test_missing_row_page_includes_dataset_navigation(import_dataset, client):
    import_dataset(data.make_pairs(1))
    for row in ("7", "abc"):
        page = client.get(f"/datasets/set/pairs/{row}", headers=HTML_HEADERS)
        assert page.status_code == 404
        assert 'href="/datasets/set/export"' in page.text
    assert client.get("/api/datasets/set/pairs/abc").status_code == 422


def test_invalid_queue_filter_redirects_to_pair_list(import_dataset, client):
    import_dataset(data.make_pairs(1))
    page = client.get("/datasets/set/review?q=aap:mail", headers=HTML_HEADERS)
    assert page.url.path == "/datasets/set/pairs"
    assert 'value="aap:mail"' in page.text
    assert "Did you mean app" in page.text
