import functools
import http.server
import threading

import dask
import pytest

from climapred.data import downloads


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, unless a test has put a reply for the path into `server.replies`."""

    def do_GET(self):
        self.server.requests.append(self.path)
        reply = self.server.replies.get(self.path)
        if reply is None:
            return super().do_GET()
        status, body, *claimed = reply(self.headers) if callable(reply) else reply
        self.send_response(status)
        self.send_header("Content-Length", str(claimed[0] if claimed else len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A loopback server that stands in for every public host: `server.root / host / path`."""
    root = tmp_path_factory.mktemp("hosts")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=root)
    ) as served:
        served.root, served.requests, served.replies = root, [], {}
        served.url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setenv("CLIMAPRED_MIRROR", served.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "RETRY_SECONDS", 0)
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def lazily():
    """A context in which computing with dask fails the test."""

    def refuse(*_, **__):
        pytest.fail("values were computed")

    return lambda: dask.config.set(scheduler=refuse)
