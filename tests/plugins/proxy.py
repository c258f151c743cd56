"""A loopback proxy in front of a real server, which fails on request."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.fault(self.command, self.path)
        if fault == "hang":
            proxy.closing.wait()
        if fault in ("hang", "gone"):
            return
        if isinstance(fault, str):
            self.send_response(429)
            self.send_header("Retry-After", fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        if isinstance(fault, int):
            self.send_error(fault)
            return
        time.sleep(fault or 0)
        headers = {"Content-Type": self.headers.get("Content-Type")}
        answer = requests.request(self.command, proxy.to + self.path, data=body, headers=headers)
        with suppress(OSError):
            self.send_response(answer.status_code)
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def proxy_to(address):
    """Its ``fault(method, path)`` gives None, a status, "gone", "hang", or seconds of delay.

    Any other text is a rate limit's Retry-After.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.to, proxy.closing, proxy.fault = address, threading.Event(), lambda *request: None
        proxy.address = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
