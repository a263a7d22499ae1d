from support import data

MARKUP = "<img src=x onerror=\"document.title='run'\"></td></table></style>"


def test_a_pair_draws_itself_offline_with_its_text_escaped(api, tmp_path, browser):
    chosen = data.make_trajectory(data.make_tap(500, 250, MARKUP), data.DONE, instruction=MARKUP, model=MARKUP[:12])
    taps = [data.make_tap(index * 397 % 1000, index * 19) for index in range(50)]
    rejected = data.make_trajectory(*taps, instruction=MARKUP, score=0.0)
    dataset = api.import_dataset(data.write_pairs(tmp_path / "set.parquet", [data.make_pair(chosen, rejected, MARKUP)]))
    pair = dataset.get_pair(0)
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(f"<p id='cell'>Other output</p>{pair._repr_html_()}{pair.chosen._repr_html_()}")
        assert page.locator(".instruction").all_inner_texts() == [MARKUP, MARKUP]
        assert page.locator("img:not([src^='data:'])").count() == 0
        assert page.locator("#cell").evaluate("element => getComputedStyle(element).marginTop") == "16px"
        assert page.locator(".rejected img").count() == 40
        assert "more in .steps" in page.locator(".rejected").inner_text()
        image, mark = (page.locator(f".chosen {selector}").first.bounding_box() for selector in ("img", ".point"))
    assert abs(mark["x"] + mark["width"] / 2 - image["x"] - image["width"] / 2) < 2
    assert abs(mark["y"] + mark["height"] / 2 - image["y"] - image["height"] / 4) < 2
