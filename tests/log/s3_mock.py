"""A minimal S3 server with the faults that a real one does not show on demand."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockS3Server(ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.endpoint = f"127.0.0.1:{self.server_port}"
        self.objects = {}
        self.put_count = 0
        self.lock = threading.Lock()
        self.ignores_condition = False
        self.race_barrier = None
        """If set, puts wait here between the check of their condition and their write."""
        self.next_put_fault = None
        """One of "error after write", "disconnect after write" and "conflict"."""


@contextmanager
def run_mock_s3_server():
    with MockS3Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_PUT(self):
        server = self.server
        data = self.rfile.read(int(self.headers["Content-Length"]))
        with server.lock:
            server.put_count += 1
            fault, server.next_put_fault = server.next_put_fault, None
            if fault == "conflict":
                return self._send_reply(409)
            if self.path in server.objects and "If-None-Match" in self.headers and not server.ignores_condition:
                return self._send_reply(412)
            if not server.race_barrier:
                server.objects[self.path] = data
        if server.race_barrier:
            with suppress(threading.BrokenBarrierError):
                server.race_barrier.wait()
            server.race_barrier.reset()
            server.objects[self.path] = data
        if fault == "disconnect after write":
            return None
        return self._send_reply(500 if fault == "error after write" else 200)

    def do_GET(self):
        data = self.server.objects.get(self.path)
        self._send_reply(404 if data is None else 200, data or b"")

    def do_DELETE(self):
        self.server.objects.pop(self.path, None)
        self._send_reply(204)

    def _send_reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"0"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
