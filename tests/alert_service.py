"""A service on this computer that takes Apprise's `json://` messages."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = "s3cr3t-t0ken"


class Service(HTTPServer):
    """It answers with `status`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        self.messages, self.status, self.answering = queue.Queue(), 200, threading.Event()
        self.answering.set()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.02,))
        self._thread.start()

    def close(self):
        self.answering.set()
        self.shutdown()
        self._thread.join()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
