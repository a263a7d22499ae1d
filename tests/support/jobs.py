"""Polling background jobs through the API."""

import time


def wait_for_job(client, response):
    assert response.status_code == 202, response.text
    deadline = time.monotonic() + 60
    while (job := client.get(f"/api/jobs/{response.json()['id']}").json())["state"] == "running":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return job
