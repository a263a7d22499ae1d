from pairsift.services.review import pair_view
from support import data


def test_pair_with_escaped_lone_surrogates_is_valid_json(import_dataset, client):
    call = '<tool_call>{"name": "type", "arguments": {"text": "\\ud800", "\\udc00": 1}}</tool_call>'
    import_dataset([data.make_pair(chosen=data.make_trajectory(call, data.DONE))])
    (details,) = client.get("/api/datasets/set/pairs/0").json()["chosen"]["timeline"][0]["calls"]
    assert details["raw"] in call
    assert details["phrase"].startswith("Type “\\ud800”")


def test_steps_are_paired_by_position_above_the_alignment_limit(import_dataset, client, monkeypatch):
    monkeypatch.setattr(pair_view, "MAX_ALIGNMENT_CELL_COUNT", 1)
    chosen = data.make_trajectory(data.make_tap(1, 1), data.DONE)
    rejected = data.make_trajectory(data.make_tap(1, 1), data.make_tap(900, 900), data.DONE, score=0.0)
    import_dataset([data.make_pair(chosen, rejected)])
    columns = client.get("/api/datasets/set/pairs/0").json()["alignment"]
    assert [tuple(column.values()) for column in columns] == [(0, 0, True), (1, 1, False), (None, 2, False)]
