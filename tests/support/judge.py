"""An OpenAI-compatible endpoint on loopback, and replies to the judge's requests."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import data


def make_task_pair(instruction):
    return data.make_pair(
        data.make_trajectory(data.make_tap(100, 100), data.DONE, instruction=instruction),
        data.make_trajectory(data.make_tap(800, 800), data.DONE, instruction=instruction, model="student", score=0.0),
        task=f"clock.{instruction}",
    )


def parse_records(body):
    """Return the JSON Lines of a request's user message."""
    content = body["messages"][1]["content"]
    text = content if isinstance(content, str) else content[-1]["text"]
    return [json.loads(line) for line in text.split("\n")[:-1]]


def make_opinions(body, **values):
    """Contradict the checker on the task "Wrong", and agree with it elsewhere."""
    records = parse_records(body)
    is_wrong = records[0]["instruction"] == "Wrong"
    return {
        record["run"]: {
            "reason": "It <b>saved</b> the alarm.",
            "first_wrong_step": 1,
            "success_probability": 0.9 if (record["checker_return"] == 1) != is_wrong else 0.1,
        }
        | values
        for record in records
        if "run" in record
    }


def make_completion(opinions, finish_reason="stop", **values):
    content = opinions if isinstance(opinions, str) else json.dumps({"analysis": "", "runs": opinions})
    return {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]} | values


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers, body))
        status, payload = self.server.respond(body)
        content = json.dumps(payload).encode()
        with suppress(ConnectionError):  # the client cancelled the request
            self.send_response(status)
            for name, value in {"Content-Length": len(content), "Retry-After-Ms": 1, "Location": "/moved"}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_endpoint():
    """The server has `url`, the `requests` as (headers, body), and a replaceable `respond(body)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
        server.respond = lambda body: (200, make_completion(make_opinions(body)))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
