"""A loopback server that speaks the worker's protocol, and fails as a test tells it to."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gpu_worker.protocol.inference import DONE, Frame, WorkerRequest

PROMPT_TOKENS, COMPLETION_TOKENS = 7, 3


class ScriptedWorker(ThreadingHTTPServer):
    """A stream's `ending` is `done`, `closed` (early), `torn` (within a frame) or `endless`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.peers = []
        self.keeps_alive = self.drops_next = False
        self.ending = "done"
        self.refusal = None  # a status, headers and a body
        self.hang_ups = queue.Queue()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(request := WorkerRequest.model_validate_json(body))
        self.server.peers.append(self.client_address)
        self.close_connection |= not self.server.keeps_alive
        if self.server.drops_next:
            self.server.drops_next, self.close_connection = False, True
            return
        if self.server.refusal:
            self._send(*self.server.refusal)
        elif request.chat.stream:
            self._stream(self.server.ending)
        else:
            usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
            self._send(200, {}, json.dumps({"model": request.chat.model, "usage": usage}))

    def _stream(self, ending):
        self._send(200, {"Transfer-Encoding": "chunked"})
        for count in range(1, COMPLETION_TOKENS + 1):
            line = Frame(PROMPT_TOKENS, count, False, json.dumps({"token": count})).to_line()
            self._chunk(line[:5])
            self._chunk(line[5:])
        if ending == "done":
            self._chunk(Frame(PROMPT_TOKENS, COMPLETION_TOKENS, True, DONE).to_line())
        if ending in ("done", "closed"):
            self._chunk("")
        elif ending == "torn":
            self._chunk("7 4 0 {")
        else:
            self.server.hang_ups.put(self.rfile.read())

    def _send(self, status, headers, body=""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body.encode())

    def _chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def log_message(self, *_):
        pass
