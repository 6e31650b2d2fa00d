"""A proxy on loopback in front of the tests' S3 server. It records requests, and can answer them itself."""

import re
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    method: str
    target: str
    key_id: str
    headers: dict


class S3Proxy(ThreadingHTTPServer):
    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = endpoint.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # Returns a status and an error's code to answer with, or None to pass the request on.
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key_id = re.search("Credential=([^/]*)|$", self.headers.get("Authorization", ""))[1]
        headers = {name.lower(): value for name, value in self.headers.items() if name != "Expect"}
        self.server.requests.append(request := Request(self.command, unquote(self.path), key_id, headers))
        if fault := self.server.fault(request):
            status, headers, content = fault[0], {}, f"<Error><Code>{fault[1]}</Code></Error>".encode()
        else:
            upstream = HTTPConnection(self.server.upstream)
            upstream.request(self.command, self.path, body, headers)
            response = upstream.getresponse()
            status, headers, content = response.status, dict(response.headers), response.read()
            headers.pop("Transfer-Encoding", None)
            upstream.close()
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
