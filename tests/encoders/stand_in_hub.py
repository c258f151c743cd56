"""A Hub on loopback that serves folders, and fails on request."""

import hashlib
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http

from candor_registry.encoders import hub

COMMIT = "c0ffee" + "0" * 34
DROP = "drop"


@dataclass
class Fault:
    """Answers the first ``times`` requests whose "METHOD path" holds ``where``."""

    where: str
    status: int | str
    headers: dict = field(default_factory=dict)
    times: int = 10**6


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, self.path.partition("?")[0].strip("/").split("/")
        listing = parts[0] == "api"
        repository = "/".join(parts[2:4] if listing else parts[:2])
        request = f"{self.command} {'listing' if listing else parts[-1]}"
        server.requests.append(request)
        server.tokens.add(self.headers.get("Authorization"))
        fault = next((f for f in server.faults if f.where in request and f.times > 0), None)
        if fault:
            fault.times -= 1
            if fault.status != DROP:
                return self.answer(fault.status, b"{}", fault.headers)
        if (folder := server.repositories.get(repository)) is None:
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if listing:
            files = [{"rfilename": path.name} for path in folder.iterdir()]
            info = {"id": repository, "sha": COMMIT, "siblings": files}
            return self.answer(200, json.dumps(info).encode(), {})
        content = (folder / parts[-1]).read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()}
        return self.answer(200, content, headers, cut=fault is not None)

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, body, headers, cut=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in_hub(folder, monkeypatch):
    """The client reads its variables on import, so its constants are set instead."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.repositories, server.faults, server.requests = {}, [], []
    server.tokens, server.pauses = set(), []
    server.address = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": server.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(folder / "hub"),
        "HF_TOKEN_PATH": str(folder / "no-token"),
    }.items():
        monkeypatch.setattr(constants, name, value)
        if hasattr(file_download, name):  # before release 1.0, it has copies of some
            monkeypatch.setattr(file_download, name, value)

    def set_offline(is_offline=True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        getattr(_http, "reset_sessions", lambda: None)()  # before 1.0, a session keeps the mode

    server.set_offline = set_offline
    set_offline(False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    clock = SimpleNamespace(**vars(time) | {"sleep": server.pauses.append})
    for module in (hub, _http, file_download):
        monkeypatch.setattr(module, "time", clock)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        set_offline(False)
        server.shutdown()
        server.server_close()
        thread.join()
