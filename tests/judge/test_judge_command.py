"""`pairsift judge` and the Python API against a loopback endpoint and batch files."""

import json
import threading

import polars as pl
import pytest

import pairsift
from pairsift.errors import UserError
from pairsift.schemas.judge import JudgeRequest
from pairsift.services.judge import batch_files
from pairsift.services.judge.endpoint import find_api_key
from pairsift.services.judge.plan import plan_judging
from pairsift.services.judge.sending import send_requests
from support.judge import make_completion, make_opinions, parse_records
from support.runs import make_run, write_runs

KEY = "sk-own-secret-key"


def list_rows(run_cli, *arguments):
    return [pair["row"] for pair in run_cli("list", "--json", *arguments).json]


def test_opinions_order_the_queue_and_are_cached(dataset, endpoint, run_judge, run_cli, import_dataset):
    preview = run_judge("--dry-run", "--json").json
    assert (preview["base_url"], preview["requests"], preview["screenshots"]) == (endpoint.url, 3, 12)
    assert not endpoint.requests

    assert "1 request with" in run_judge("--where", "row:1").out
    assert list_rows(run_cli, "--where", "is:judged") == [1]
    result = run_judge("--json").json
    assert (result["answered"], result["cached"], len(endpoint.requests)) == (2, 1, 3)
    pair = run_cli("list", "--json", "--sort", "suspect").json[0]
    assert (pair["row"], pair["judge_wrong"], pair["verdict"]) == (2, 0.99, None)
    assert (pair["chosen"]["judge_probability"], pair["chosen"]["judge_step"]) == (0.1, 1)

    endpoint.respond = lambda body: (200, make_completion(make_opinions(body, success_probability=None)))
    assert run_judge("--json", "--model", "other").json["abstained"] == 6
    assert list_rows(run_cli, "--where", "judge_wrong>=0") == []
    assert run_judge("--json").json["cached"] == 3
    assert (list_rows(run_cli, "--where", "judge_wrong>0.5"), len(endpoint.requests)) == ([2], 6)


def test_only_our_key_is_sent_and_it_is_never_stored(dataset, endpoint, run_judge, monkeypatch, workspace):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient\nAuthorization: Bearer ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/ambient")
    assert find_api_key("https://api.openai.com/v1").variable == "OPENAI_API_KEY"
    assert not any(map(find_api_key, ("http://api.openai.com/v1", "https://api.openai.com.example/v1")))
    run_judge("--where", "row:0")
    monkeypatch.setenv("PAIRSIFT_JUDGE_API_KEY", KEY)
    endpoint.respond = lambda body: (401, [{"error": {"message": f"Wrong key {KEY}"}}])
    result = run_judge("--concurrency", 1)

    assert [headers["Authorization"] for headers, _ in endpoint.requests] == [None, f"Bearer {KEY}"]
    assert not any("ambient" in str(headers) for headers, _ in endpoint.requests)
    assert result.status == 1
    assert "401: Wrong key [key]" in result.err
    assert not any(KEY.encode() in path.read_bytes() for path in workspace.root.glob("*.sqlite*"))


def test_redirect_is_not_followed(dataset, endpoint, run_judge):
    endpoint.respond = lambda body: (307, {})
    result = run_judge("--concurrency", 1)

    assert (result.status, len(endpoint.requests)) == (1, 1)
    assert "redirects" in result.err


def test_failed_tasks_get_no_score_and_are_retried(dataset, endpoint, run_judge, run_cli):
    endpoint.respond = lambda body: (200, make_completion("{"))
    assert run_judge().status == 1
    statuses = iter([429, 503])

    def respond(body):
        finish_reason = "length" if parse_records(body)[0]["instruction"] == "Wrong" else "stop"
        return next(statuses, 200), make_completion(make_opinions(body), finish_reason)

    endpoint.respond = respond
    result = run_judge("--json")
    assert (result.status, [error["task_id"] for error in result.json["errors"]]) == (0, ["clock.Wrong"])
    assert (list_rows(run_cli, "--where", "is:judged"), len(endpoint.requests)) == ([0, 1], 8)


def test_cancelling_keeps_replies_and_does_not_wait_for_the_endpoint(workspace, dataset, endpoint):
    all_sent, released = threading.Barrier(3, timeout=20), threading.Event()

    def respond(body):
        all_sent.wait()
        if parse_records(body)[0]["instruction"] != "First":
            released.wait()
        return 200, make_completion(make_opinions(body))

    def cancel_after_first(stage, done, total):
        if done:
            raise UserError("Cancelled.")

    endpoint.respond, request = respond, JudgeRequest(base_url=endpoint.url, model_id="critic")
    try:
        with pytest.raises(UserError, match="Cancelled"):
            send_requests(plan_judging(workspace, dataset, request), cancel_after_first)
    finally:
        released.set()
    preview = plan_judging(workspace, dataset, request).preview
    assert (preview.request_count, preview.cached_count) == (2, 1)


def test_batch_files_are_split_and_read_back_with_a_rubric(dataset, run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_files, "MAX_FILE_REQUEST_COUNT", 2)
    requests_path, responses_path, rubric = (tmp_path / name for name in ("in.jsonl", "out.jsonl", "Is safe.txt"))
    rubric.write_text("Was it safe?\r\n", encoding="utf-8-sig")
    write_arguments = "judge", "--model", "critic", "--rubric", rubric, "--write-requests", requests_path, "--json"
    paths = [tmp_path / path for path in run_cli(*write_arguments).json["files"]]
    assert [path.name for path in paths] == ["in.jsonl", "in.part2.jsonl"]
    requests = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    assert requests[0]["body"]["messages"][0]["content"].endswith("\nWas it safe?")
    assert "is a request" in run_cli("judge", "--read-responses", requests_path).err

    outputs = [
        {
            "custom_id": request["custom_id"],
            "response": {
                "status_code": 200,
                "body": make_completion(make_opinions(request["body"], rubric_answer=True)),
            },
        }
        for request in requests
    ]
    outputs[0] |= {"response": None, "error": {"message": "Expired"}}
    lines = [*map(json.dumps, [*reversed(outputs), outputs[1] | {"custom_id": "foreign"}]), "", '{"cut']
    responses_path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    result = run_cli("judge", "--read-responses", responses_path, "--json").json
    assert (result["answered"], len(result["errors"])) == (2, 3)
    assert list_rows(run_cli, "--where", "chosen_field.judge_is_safe:true") == [1, 2]
    assert run_cli(*write_arguments).json["requests"] == 1

    run_cli("remove", "--dataset", "set")
    result = run_cli("judge", "--read-responses", responses_path)
    assert (result.status, "no longer in the workspace" in result.err) == (1, True)


def test_python_api_judges_unpaired_runs(tmp_path, endpoint):
    runs = [make_run(1), make_run(2, 0), make_run(3, task_id="clock.Wrong", instruction="Wrong"), make_run(4)]
    endpoint.respond = lambda body: (200, make_completion(make_opinions(body, rubric_answer=4)))
    with pairsift.open_workspace(tmp_path / "python") as workspace:
        dataset = workspace.import_dataset(write_runs(tmp_path / "runs", runs))
        options = {"model": "critic", "base_url": endpoint.url, "rubric": "How tidy was it, from 1 to 5?"}
        dataset.add_fields(dataset.list_runs().select("run_id", judge_mine=pl.lit(1)))
        with pytest.raises(pairsift.UserError, match="would replace your field judge_mine"):
            dataset.judge_runs(**options, rubric_name="mine")
        assert dataset.judge_runs(**options).run_count == 4

        first = dataset.list_runs(sort="suspect").row(0, named=True)
        assert (first["row"], first["judge_wrong"], first["field.judge_rubric"]) == (2, 0.9, 4)
        for row in (1, 2):
            dataset.flag_runs(rows=[row])
        dataset.approve_runs(where="judge_wrong<0.5 is:success")
        summary = dataset.get_judge_summary()
        assert (summary.wrong_doubted_count, summary.right_count, summary.auroc) == (1, 1, 1)


def test_opinions_and_rubric_answers_survive_a_restore_and_a_removal(dataset, endpoint, run_judge, run_cli, tmp_path):
    (tmp_path / "care.txt").write_text("Was it careful?")
    endpoint.respond = lambda body: (200, make_completion(make_opinions(body, rubric_answer=True)))
    run_judge("--rubric", tmp_path / "care.txt")
    arguments = "list", "--json", "--where", "chosen_field.judge_care:true judge_wrong>0.5"
    (pair,) = run_cli(*arguments).json
    run_cli("backup", tmp_path / "backup")
    run_cli("restore", tmp_path / "backup", "--workspace", tmp_path / "restored")
    assert run_cli(*arguments, "--workspace", tmp_path / "restored").json == [pair]
    assert run_cli("remove", "--dataset", "set").status == 0
    run_cli("import", tmp_path / "sources" / "set.parquet")
    assert run_cli(*arguments).json == [pair]
