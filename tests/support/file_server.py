"""A web server on loopback that serves bytes, and can misbehave as real ones do."""

import hashlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer(ThreadingHTTPServer):
    """Use it in a `with` statement. Tests change its attributes between requests."""

    def __init__(self, handler=None, certificate=None):
        """With the path of a certificate, less .pem and .key, it speaks TLS."""
        super().__init__(("127.0.0.1", 0), handler or Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(f"{certificate}.pem", f"{certificate}.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []  # method, path and Authorization header
        self.failures = []  # for the next requests: a status and headers, or None to succeed
        self.files = {}  # by path, such as "/a.zip"
        self.redirects = {}  # path to address
        self.ranges = True  # whether it honours Range
        self.etags = True  # whether it sends ETag
        self.drop_at = None  # a position in the file at which each connection breaks
        self.drop_after = None  # or a count of bytes
        self.hold_at = None  # a position at which it sets `held`, and waits for `release`
        self.held = threading.Event()
        self.release = threading.Event()
        self.starts = []  # the first position of each answer with a body

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Tests kill their clients."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.requests.append((self.command, self.path, self.headers.get("Authorization")))
        failure = self.server.failures and self.server.failures.pop(0)
        if failure:
            self.answer(failure[0], failure[1] | {"Content-Length": 0})
        return not failure

    def answer(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        server = self.server
        if self.path in server.redirects:
            return self.answer(302, {"Location": server.redirects[self.path]})
        if self.path not in server.files:
            return self.answer(404, {})
        body = server.files[self.path]
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        start = 0
        if server.ranges and "Range" in self.headers and self.headers.get("If-Range", etag) == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start > 0 and start >= len(body):
            return self.answer(416, {"Content-Range": f"bytes */{len(body)}"})
        headers = {"Content-Length": len(body) - start} | ({"ETag": etag} if server.etags else {})
        if start > 0:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        server.starts.append(start)
        self.answer(206 if start > 0 else 200, headers)
        if server.hold_at is not None and not server.release.is_set():
            self.wfile.write(body[start : server.hold_at])
            start = server.hold_at
            server.held.set()
            server.release.wait()
        end = server.drop_at if server.drop_after is None else start + server.drop_after
        self.wfile.write(body[start:end])
