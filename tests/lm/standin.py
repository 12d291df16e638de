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


@dataclass(frozen=True)
class Response:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    missing_bytes: int = 0
    trickle: int = 0


@dataclass(frozen=True)
class Call:
    path: str
    body: dict
    headers: dict
    time: float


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


EMPTY = completion("")
HANG = Response(delay=60)
HANG_UP = Response(status=0)
TRICKLE = Response(completion("At last.").body, trickle=600)
CUT_CONNECTION = Response(b'{"choices": [{"mess', missing_bytes=50)
CUT_JSON = Response(b'{"choices": [{"mess')
NO_LOGPROBS = Response({"choices": [{"text": "!", "logprobs": None}]})


class StandIn:
    """`answer(body)` gives a chat's reply, as text or as a Response.

    `scores` turns on echo, or is a function from a request's body to its Response.
    """

    def __init__(self, answer=lambda body: "The answer is 4.", scores=True):
        self.answer, self.scores = answer, scores
        self.faults, self.calls = [], []
        self.busy = self.most_busy = 0
        self._lock, self._closed = threading.Lock(), threading.Event()

    def __enter__(self):
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                serve(self)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request, client_address):
                """A client that has timed out or been killed is no fault of the server's."""

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in request.headers.items()}
        with self._lock:
            self.calls.append(Call(request.path, body, headers, time.monotonic()))
            fault = self.faults.pop(0) if self.faults else None
            self.busy += 1
            self.most_busy = max(self.most_busy, self.busy)
        response = fault or self._respond(request.path, body)
        self._closed.wait(response.delay)
        with self._lock:
            self.busy -= 1
        if response is HANG_UP:
            return
        data = response.body
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        request.send_response(response.status)
        request.send_header("Content-Type", "application/json")
        length = response.trickle + len(data) + response.missing_bytes
        request.send_header("Content-Length", str(length))
        for name, value in response.headers.items():
            request.send_header(name, value)
        request.end_headers()
        for _ in range(response.trickle):
            request.wfile.write(b" ")
            self._closed.wait(0.1)
        request.wfile.write(data)

    def _respond(self, path, body):
        if path == "/v1/chat/completions":
            answer = self.answer(body)
            return answer if isinstance(answer, Response) else completion(answer)
        if path == "/v1/completions" and callable(self.scores):
            return self.scores(body)
        if path == "/v1/completions":
            return echo(body["prompt"]) if self.scores else NO_LOGPROBS
        return status(404, "not found")
