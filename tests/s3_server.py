"""moto's S3 on loopback. It notes each request, and fails on request."""

import logging
import socket
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
import s3fs
from moto.server import create_backend_app
from werkzeug.serving import make_server

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class Bucket:
    """``fault(method, path)`` gives None, "denied" or "dropped"."""

    def __init__(self):
        self.name = f"bucket-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.requests, self.fault = [], lambda method, path: None
        self._app = create_backend_app("s3")

    def __call__(self, environ, start_response):
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append((method, path, environ.get("HTTP_RANGE")))
        fault = self.fault(method, path)
        if fault == "denied":
            start_response("403 Forbidden", [("Content-Length", str(len(DENIED)))])
            return [DENIED]
        if fault == "dropped":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return self._app(environ, start_response)

    def upload(self, local, key):
        """Upload a file, or all that a folder holds."""
        for file in [Path(local)] if Path(local).is_file() else Path(local).rglob("*"):
            if file.is_file():
                name = Path(key, file.relative_to(local)).as_posix()
                self.client.put_object(Bucket=self.name, Key=name, Body=file.read_bytes())

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def downloads(self, suffix=""):
        """Return the objects that were read since the last call."""
        found, self.requests = self.requests, []
        keys = (path.partition(f"{self.name}/")[2] for method, path, _ in found if method == "GET")
        return [key for key in keys if key and key.endswith(suffix)]


@contextmanager
def s3_bucket(monkeypatch):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket()
    server = make_server("127.0.0.1", 0, bucket, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    bucket.endpoint = f"http://127.0.0.1:{server.port}"
    for name in ("AWS_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL"):
        monkeypatch.setenv(name, bucket.endpoint)
    s3fs.S3FileSystem.clear_instance_cache()
    bucket.client = boto3.client("s3")
    bucket.client.create_bucket(Bucket=bucket.name)
    try:
        yield bucket
    finally:
        server.shutdown()
        s3fs.S3FileSystem.clear_instance_cache()
