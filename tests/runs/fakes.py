"""Agents that answer at once and keep a record, and small inputs for them."""

import json
import random
import re
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from credax.cli.app import main
from credax.lm import Identity, Panel, Reply, TokenScores


def sums(count, recorded=False):
    """Questions `i + 10`. With `recorded`, ann and bob answer right and cat wrong."""
    questions = []
    for i in range(count):
        question = {"id": f"q{i}", "question": f"What is {i} + 10?", "gold": str(i + 10)}
        if recorded:
            answers = {"ann": i + 10, "bob": i + 10, "cat": i + 11}
            question["candidates"] = [
                {"agent": agent, "text": f"{agent} adds: {i} + 10 = {total}. Answer: {total}"}
                for agent, total in answers.items()
            ]
        questions.append(question)
    return questions


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def answer_sum(prompt, seed, error_rate=0.3):
    """A reply to one of `sums` that depends on the seed alone."""
    left = int(re.search(r"What is (\d+) \+ 10", prompt)[1])
    total = left + 10 + (random.Random(seed).random() < error_rate)
    return f"Draft {seed % 9973}. We get {left} + 10 = {total}. The answer is {total}."


@dataclass
class FakeAgent:
    """`hook(kind, request)` may raise, or return a result in place of the usual one."""

    name: str
    revision: str = "r1"
    dtype: str = "float32"
    error_rate: float = 0.3
    hook: object = None
    log: Path | None = None
    asked: list = field(default_factory=list)
    scored: list = field(default_factory=list)

    @property
    def identity(self):
        return Identity(f"fake/{self.name}", self.revision, self.dtype)

    def generate(self, requests, sampling, on_result=None):
        replies = []
        for index, request in enumerate(requests):
            prompt = "\n".join(message["content"] for message in request.messages)
            reply = self.hook and self.hook("generate", request)
            replies.append(reply or Reply(answer_sum(prompt, request.seed, self.error_rate), 20, 7))
            self.asked.append(request)
            if on_result:
                on_result(index, replies[-1])
            self._note(["generate", request.seed])
        return replies

    def score(self, requests, on_result=None):
        results = []
        for index, request in enumerate(requests):
            result = self.hook and self.hook("score", request)
            results.append([result or self._scores(request, text) for text in request.texts])
            self.scored.append(request)
            if on_result:
                on_result(index, results[-1])
            for text in request.texts:
                self._note(["score", request.messages, text])
        return results

    def _scores(self, request, text):
        draw = random.Random(json.dumps([self.name, request.messages, text]))
        spans = [match.span() for match in re.finditer(r"\s*\S+", text)]
        return TokenScores.of(text, [-3 * draw.random() for _ in spans], spans, 1.0, 0.5, 2.0)

    def _note(self, call):
        """Written once the caller has the result, so the log holds finished calls only."""
        if self.log:
            with self.log.open("a") as log:
                log.write(json.dumps([self.name, *call]) + "\n")


def panel(*agents, scorers=None):
    agents = {agent.name: agent for agent in agents or (FakeAgent("a"), FakeAgent("b"))}
    return Panel("fakes", agents, tuple(agents), tuple(agents) if scorers is None else scorers)


def calls_made(team):
    return sum(len(agent.asked) + len(agent.scored) for agent in team.agents.values())


def served_sum(body):
    """`answer_sum` for a stand-in server."""
    chat = str(body["messages"])
    return answer_sum(chat, body["seed"]) if "What is" in chat else "Yes"


def panel_file(folder, **agents):
    """A panel file of agents on servers, each with its settings. They try each call once."""

    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    lines = []
    for name, settings in agents.items():
        settings = {"model": name, "retries": 0, "concurrency": 1, "score": False} | settings
        lines += [f"[agents.{name}]", *(f"{key} = {toml(item)}" for key, item in settings.items())]
    path = folder / "served.toml"
    path.write_text("\n".join(lines))
    return path


def server_panel(folder, url, agents="ab", **settings):
    """A panel file of agents on one server."""
    return panel_file(folder, **dict.fromkeys(agents, {"url": url} | settings))


def invoke(monkeypatch, capsys, *arguments):
    """Run the command line in this process. Returns its exit code, output and error output."""
    monkeypatch.setattr(sys, "argv", ["credax", *map(str, arguments)])
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    with pytest.raises(SystemExit) as exit:
        main()
    return (exit.value.code, *capsys.readouterr())
