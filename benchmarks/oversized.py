"""What the command line does with input that is far too large, under a cap on its memory.

python -m benchmarks.oversized

It exits with 1 unless every command ends in time, with its result or with a refusal.
"""

import compileall
import gzip
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import xlsxwriter

import credax
from benchmarks import table

MB = 1 << 20
MOST_SECONDS = 5  # of CPU time, with the start of Python
MOST_BYTES = 2048 * MB
SHEET = "xl/worksheets/sheet1.xml"
RUN = "--out run --quiet"
COMMANDS = {
    "A server's reply that never ends": f"run asked.jsonl --panel endless.toml {RUN}",
    "A packed .lcn of 32 MB of line ends": "solve lines.lcn.gz --query a",
    "A packed .bif of 4 GB of spaces": "solve spaces.bif.gz --query X=a",
    "A workbook with a cell of 500 MB": f"run cell500.xlsx --column candidates=ann {RUN}",
    "A workbook with a cell of 150 MB": f"run cell150.xlsx --column candidates=ann {RUN}",
    "A workbook with row 2,000,000,000": f"run far.xlsx --column candidates=ann {RUN}",
    "An inspect_ai log with an event of 400 MB": f"run event400.eval {RUN}",
    "An inspect_ai log with an event of 150 MB": f"run event150.eval {RUN}",
    "A sentence with an `or` of 9,000 atoms": "solve wide.lcn --query a0",
    "A .bif with 18 parents and a `default` row": "solve parents.bif --query X=a",
    "A .bif of 60 kB of unclosed comments": "solve comments.bif --query X=a",
    "An image of 1.2 GB": f"run image.jsonl {RUN}",
    "`--limit 99999999999999999999`": f"run recorded.jsonl --limit {10**20 - 1} {RUN}",
    "A JSON list of 200,000 open brackets": f"run deep.json {RUN}",
}


class EndlessReply(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            while True:
                self.wfile.write(b" " * MB)

    def log_message(self, *_: object) -> None:
        pass


def write_zip(path: Path, members: Mapping[str, Iterable[bytes]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, parts in members.items():
            with archive.open(name, "w") as member:
                member.writelines(parts)


def write_workbook(path: Path, row: int, megabytes: int) -> None:
    """A header, and then one question of that size in the given row."""
    sound = io.BytesIO()
    with xlsxwriter.Workbook(sound) as book:
        book.add_worksheet().write_row(0, 0, ["question", "ann"])
    with zipfile.ZipFile(sound) as archive:
        members = {name: [archive.read(name)] for name in archive.namelist()}
    head, end, tail = members[SHEET][0].partition(b"</sheetData>")
    opening = f'<row r="{row}"><c r="A{row}" t="inlineStr"><is><t>?'.encode()
    members[SHEET] = [head, opening, *[b"a" * MB] * megabytes, b"</t></is></c></row>", end, tail]
    write_zip(path, members)


def write_log(path: Path, megabytes: int) -> None:
    sample = b'{"id": 1, "epoch": 1, "input": "?", "output": {"completion": "4"}, "events": ["'
    members = {
        "header.json": [b'{"eval": {"task": "sums", "model": "ann"}}'],
        "samples/1_epoch_1.json": [sample, *[b"a" * MB] * megabytes, b'"]}'],
    }
    write_zip(path, members)


def bif_with_parents(count: int) -> str:
    parents = [f"P{number}" for number in range(count)]
    lines = [f"variable {name} {{ type discrete [ 2 ] {{ a, b }}; }}" for name in [*parents, "X"]]
    lines += [f"probability ( {name} ) {{ table 0.5, 0.5; }}" for name in parents]
    return "\n".join([*lines, f"probability ( X | {', '.join(parents)} ) {{ default 0.3, 0.7; }}"])


def write_inputs(folder: Path, url: str) -> None:
    recorded = {"question": "2 + 2?", "candidates": {"ann": "4", "bob": "4"}}
    texts = {
        "asked.jsonl": json.dumps({"question": "2 + 2?"}),
        "endless.toml": f'[agents.ann]\nmodel = "ann"\nurl = "{url}"\nscore = false',
        "recorded.jsonl": json.dumps(recorded),
        "image.jsonl": json.dumps(recorded | {"image": "huge.png"}),
        "wide.lcn": f"0.2 <= P({' or '.join(f'a{n}' for n in range(9_000))}) <= 0.5",
        "parents.bif": bif_with_parents(18),
        "comments.bif": "/* " * 20_000,
        "deep.json": "[" * 200_000,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    # A gzip file may be several packed blocks, one after another.
    (folder / "lines.lcn.gz").write_bytes(gzip.compress(b"\n" * MB) * 32)
    (folder / "spaces.bif.gz").write_bytes(gzip.compress(b" " * MB) * 4096)
    with (folder / "huge.png").open("wb") as image:
        image.truncate(1200 * MB)
    write_workbook(folder / "far.xlsx", row=2_000_000_000, megabytes=0)
    for megabytes in (150, 500):
        write_workbook(folder / f"cell{megabytes}.xlsx", row=2, megabytes=megabytes)
    for megabytes in (150, 400):
        write_log(folder / f"event{megabytes}.eval", megabytes)


def measure(command: str, folder: Path) -> tuple[bool, list[object]]:
    """Whether the command ended well, and the cells that say how."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as scratch:
        arguments = command.replace("--out run", f"--out {scratch}/run").split()
        started = time.monotonic()
        child = subprocess.Popen(
            [sys.executable, "-m", "credax", *arguments], cwd=folder, stdout=output, stderr=output
        )
        resource.prlimit(child.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.prlimit(child.pid, resource.RLIMIT_CPU, (4 * MOST_SECONDS, 4 * MOST_SECONDS))
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
        output.seek(0)
        printed = output.read()
    is_clean = child.returncode in (0, 1, 2) and not (
        "Traceback" in printed or "MemoryError" in printed
    )
    said = "finishes" if child.returncode == 0 else " ".join(printed.split())[-150:]
    return is_clean and cpu <= MOST_SECONDS, [cpu, wall, usage.ru_maxrss // 1024, said]


def main() -> None:
    table.header("Oversized input.", "Input", "Ends well", "CPU s", "Wall s", "Peak MB", "Result")
    compileall.compile_dir(credax.__path__[0], quiet=1)  # as installing it does
    all_well = True
    server = ThreadingHTTPServer(("127.0.0.1", 0), EndlessReply)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), f"http://127.0.0.1:{server.server_port}/v1")
        for name, command in COMMANDS.items():
            ended_well, cells = measure(command, Path(folder))
            table.row(name, "yes" if ended_well else "NO", *cells)
            all_well &= ended_well
    sys.exit(0 if all_well else 1)


if __name__ == "__main__":
    main()
