"""An OpenAI-compatible server on loopback, which misbehaves on request.

with StandIn(lambda body: "The answer is 4.") as server:
    server.faults += [status(429, retry_after=1), EMPTY]    # the next two calls
    ...  # server.url; server.calls lists what was asked
"""

import json
import math
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from credax.lm import Request
from credax.lm.remote import RemoteAgent
from credax.lm.remote.server import event_loop


@dataclass(frozen=True)
class Response:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    takes: float = 0  # seconds by the clock of the time limits, which pass at once
    missing_bytes: int = 0
    trickle: int = 0  # spaces that come 100 such seconds apart, before the body fails to come
    endless: bool = False


@dataclass(frozen=True)
class Call:
    path: str
    body: dict
    headers: dict
    time: float


def let_pass(seconds):
    """Put the clock of the time limits forward, so that no test needs a tight one."""
    loop = event_loop()

    def jump():
        ahead = loop.time() - time.monotonic() + seconds
        loop.time = lambda: time.monotonic() + ahead

    loop.call_soon_threadsafe(jump)


def completion(text, finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": text, **more}, "finish_reason": finish}
    usage = {"prompt_tokens": 7, "completion_tokens": len((text or "").split())}
    return Response({"choices": [choice], "usage": usage})


def first_token(probabilities):
    """A reply of one token, with the probabilities of the likeliest ones."""
    listed = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.items()]
    response = completion(listed[0]["token"], "length")
    response.body["choices"][0]["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    return response


def status(code, message="no", retry_after=0.01):
    return Response({"error": {"message": message}}, code, {"Retry-After": str(retry_after)})


def words(prompt):
    return re.findall(r"\s*\S+|\s+", prompt)


def sglang_bytes(prompt):
    """A token for each byte, spelt as SGLang spells those that are no whole character."""
    return list(prompt.encode().decode("latin-1"))


def echo(prompt, split=words):
    """As vLLM answers: a start token, the prompt's, and one more. A word scores -length / 10."""
    if isinstance(prompt, str):
        parts = split(prompt)
        tokens, logprobs = ["<s>", *parts], [None, *(-len(part) / 10 for part in parts)]
    else:
        tokens, logprobs = [str(t) for t in prompt], [None, *(-t / 100 for t in prompt[1:])]
    block = {"tokens": [*tokens, "!"], "token_logprobs": [*logprobs, -99.0]}
    return Response({"choices": [{"logprobs": block}], "usage": {"completion_tokens": 1}})


def ask(text, **fields):
    return Request([{"role": "user", "content": text}], **fields)


def numbered(count):
    return [ask(str(i)) for i in range(count)]


def question(body):
    return body["messages"][0]["content"]


def remote(server, **settings):
    return RemoteAgent("far", "some-model", server.url, **{"retries": 0} | settings)


class RateLimit:
    """An `answer` that allows so many calls in any `seconds`, and meets others with `refusal`."""

    def __init__(self, answer, calls, seconds, refusal):
        self._answer, self._calls, self._seconds, self._refusal = answer, calls, seconds, refusal
        self.accepted, self._lock = [], threading.Lock()

    def __call__(self, body):
        with self._lock:
            now = time.monotonic()
            if sum(now - then < self._seconds for then, _ in self.accepted) >= self._calls:
                return self._refusal
            self.accepted.append((now, json.dumps(body)))
        return self._answer(body)


EMPTY = completion("")
HANG = Response(delay=600, takes=3600)
HANG_UP = Response(status=0)
TRICKLE = Response(completion("At last.").body, trickle=4)
ENDLESS = Response(b'{"choices": "', missing_bytes=1 << 40, endless=True)
CUT_CONNECTION = Response(b'{"choices": [{"mess', missing_bytes=50)
CUT_JSON = Response(b'{"choices": [{"mess')
NO_LOGPROBS = Response({"choices": [{"text": "!", "logprobs": None}]})


class StandIn:
    """`answer(body)` gives a chat's reply, as text or as a Response.

    `scores` turns on echo, or is a function from a request's body to its Response. `routes` has
    such a function for any other path, and `tls` is a server's SSLContext.
    """

    def __init__(self, answer=lambda body: "The answer is 4.", scores=True, routes=(), tls=None):
        self.answer, self.scores, self.routes, self._tls = answer, scores, dict(routes), tls
        self.faults, self.calls = [], []
        self.busy = self.most_busy = 0
        self._lock, self._closed = threading.Lock(), threading.Event()

    def __enter__(self):
        serve, routes = self._serve, self.routes

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                serve(self)

            def do_GET(self):
                serve(self) if self.path in routes else self.send_error(404)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

            def handle_error(self, request, client_address):
                """A client that has timed out or been killed is no fault of the server's."""

        self._server = Server(("127.0.0.1", 0), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"] or 0)) or "{}")
        headers = {name.lower(): value for name, value in request.headers.items()}
        with self._lock:
            self.calls.append(Call(request.path, body, headers, time.monotonic()))
            fault = self.faults.pop(0) if self.faults else None
            self.busy += 1
            self.most_busy = max(self.most_busy, self.busy)
        response = fault or self._respond(request.path, body)
        if response.takes:
            let_pass(response.takes)
        self._closed.wait(response.delay)
        with self._lock:
            self.busy -= 1
        if response is HANG_UP:
            return
        data = response.body
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        request.send_response_only(response.status)
        request.send_header("Content-Type", "application/json")
        length = response.trickle + len(data) + response.missing_bytes
        request.send_header("Content-Length", str(length))
        for name, value in response.headers.items():
            request.send_header(name, value)
        request.end_headers()
        for left in reversed(range(response.trickle)):
            request.wfile.write(b" ")
            let_pass(100)
            self._closed.wait(0.05 if left else 600)
        request.wfile.write(data)
        while response.endless:
            request.wfile.write(b"x" * 65536)

    def _respond(self, path, body):
        if path in self.routes:
            return self.routes[path](body)
        if path == "/v1/chat/completions":
            answer = self.answer(body)
            return answer if isinstance(answer, Response) else completion(answer)
        if path == "/v1/completions" and callable(self.scores):
            return self.scores(body)
        if path == "/v1/completions":
            return echo(body["prompt"]) if self.scores else NO_LOGPROBS
        return status(404, "not found")
