"""Servers of record stores on loopback, for tests and benchmarks."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import uvicorn

from ramet.serve import records


@contextlib.contextmanager
def running(app, **options):
    """Runs an application on a thread of this process, and yields its address."""
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(256)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **options))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.002)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def serving(location, uvicorn_options=None, **options):
    return running(records.app(location, **options), **uvicorn_options or {})


class Command:
    """`ramet serve --records` in a process of its own, which can be restarted on its port."""

    def __init__(self, location, environment=None):
        self._location = str(location)
        self._environment = os.environ | (environment or {})
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop(signal.SIGKILL)

    def start(self):
        program = [sys.executable, "-c", "from ramet._serve_command import main; main()"]
        self.process = subprocess.Popen(
            [*program, "--records", self._location, "--port", str(self.port)],
            stdout=subprocess.PIPE,
            env=self._environment,
            text=True,
        )
        with self.process.stdout as lines:
            self.url = lines.readline().strip().rstrip("/")
        assert self.url, "the server did not start"
        self.port = urlsplit(self.url).port

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait(60)


def connection_to(url):
    return contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30))


def ask(url, method, path, body=None, headers=None):
    """One request under /api/v1. Gives the status, and the JSON or else the bytes."""
    with connection_to(url) as connection:
        sent = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(method, f"/api/v1{path}", sent, headers or {})
        response = connection.getresponse()
        is_json = response.getheader("content-type") == "application/json"
        return response.status, (json.loads if is_json else bytes)(response.read())
