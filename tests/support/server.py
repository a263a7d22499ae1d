"""The real app on a real port, in a thread."""

import copyreg
import os
import threading
from contextlib import closing, contextmanager

import uvicorn

from pairsift.jobs.manager import JobManager
from pairsift.store.workspace import Workspace
from pairsift.web.app import create_app
from pairsift.web.security.http_protocol import PeerUidProtocol
from pairsift.web.sockets import create_listener, get_listener_url

# Passes the setting of `serve_in_thread` to job processes, so that the scan also decodes in threads.
copyreg.pickle(
    Workspace, lambda workspace: (*workspace.__reduce__(), {"allows_subprocesses": workspace.allows_subprocesses})
)


def create_owner_app(workspace, job_manager, security=None):
    """Return the app for a TestClient, which has no socket: its requests get this process's uid."""

    def add_peer_uid(app):
        async def call_app(scope, receive, send):
            scope.setdefault("state", {})["peer_uid"] = os.geteuid()
            await app(scope, receive, send)

        return call_app

    app = create_app(workspace, job_manager, security)
    app.add_middleware(add_peer_uid)
    return app


@contextmanager
def serve_in_thread(workspace, security=None, host="127.0.0.1"):
    # Pages decode screenshots in threads, since spawning processes for each test is slow. `client` spawns them.
    workspace.allows_subprocesses = False
    with create_listener(host, 0) as listener, closing(JobManager(workspace)) as job_manager:
        app = create_app(workspace, job_manager, security)
        config = uvicorn.Config(app, http=PeerUidProtocol, log_level="warning", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield get_listener_url(listener)
        finally:
            server.should_exit = True
            thread.join()
