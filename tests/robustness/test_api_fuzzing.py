"""Seeded schemathesis on every operation of the API. PAIRSIFT_EXAMPLES=200 runs more examples."""

import os

import pytest
import schemathesis
from huggingface_hub import constants
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pairsift.utils.processes import run_in_process
from support import data

EXAMPLE_COUNT = int(os.environ.get("PAIRSIFT_EXAMPLES", 4))
# With random path parameters, nearly every request would return 404.
VALID_PATH_PARAMETERS = {"name": "set", "row": 0, "export_id": 1, "dataset": "set"}


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    # A forked process would have neither setting.
    monkeypatch.setattr("pairsift.web.api.imports.run_in_killable_subprocess", run_in_process)
    # A generated `base_url` must not be contacted.
    monkeypatch.setattr("pairsift.jobs.judge.send_requests", lambda plan, on_progress: None)


def test_no_request_causes_server_error(client, import_dataset, offline):
    import_dataset(data.make_pairs(3))
    client.post("/api/datasets/set/exports")
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 40
    statuses = []
    for operation in sorted(operations, key=lambda item: item.method.upper() in ("PATCH", "DELETE")):
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=EXAMPLE_COUNT, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(st.one_of(modes if operation.query or operation.body else modes[:1]), st.integers(0, 3))
        def send_case(case, draw):
            if draw < 3:
                case.path_parameters.update(
                    {
                        name: VALID_PATH_PARAMETERS[name]
                        for name in case.path_parameters
                        if name in VALID_PATH_PARAMETERS
                    }
                )
            request = case.as_transport_kwargs(base_url="http://localhost")
            body = request.get("data")
            response = client.request(
                request["method"],
                request["url"],
                params=request["params"],
                headers=dict(request["headers"]),
                **{"json": request["json"]}
                if "json" in request
                else {"content": body if isinstance(body, bytes | str) else None},
            )
            assert response.status_code < 500, response.text
            statuses.append(response.status_code)

        send_case()
        if not client.get("/api/datasets/set").is_success:  # renamed or removed
            import_dataset(data.make_pairs(3))
    assert sum(status < 300 for status in statuses) > len(statuses) / 5
