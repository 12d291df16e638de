import errno
import os
import signal
import subprocess
import sys

import pytest

from credax.errors import CredaxError
from credax.plumbing.files import Output, replace_file

TABLE, SHEET = Output("a table"), Output("a sheet")


def test_an_output_replaces_its_own_kind_and_keeps_the_mode(tmp_path):
    path = tmp_path / "new" / "a.csv"
    TABLE.write(path, [b"one"])
    path.chmod(0o600)
    TABLE.write(path, [b"tw", b"o"])
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"two", 0o600)
    with pytest.raises(CredaxError, match=r"a\.csv exists, and is not a sheet.*--force"):
        SHEET.write(path, [b"three"])
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_was_filled_in_is_replaced_only_by_force(tmp_path):
    path = tmp_path / "a.csv"
    TABLE.write(path, [b"id,gold\n1, \n"])
    written = path.stat()
    path.write_bytes(b"id,gold\n1,7\n")
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # as some editors do
    with pytest.raises(CredaxError):
        TABLE.write(path, [b"new"])
    assert path.read_bytes() == b"id,gold\n1,7\n"
    TABLE.write(path, [b"new"], force=True)
    assert path.read_bytes() == b"new"


def test_a_file_that_says_what_it_is_needs_no_stamp(tmp_path):
    page, path = Output("a page", rb"<page>"), tmp_path / "a.html"
    path.write_bytes(b"<page>old")
    page.write(path, [b"<page>new"])
    path.write_bytes(b"mine <page>")
    with pytest.raises(CredaxError):
        page.write(path, [b"<page>new"])


def test_an_empty_file_is_replaced_through_its_link_and_a_folder_never(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "link").symlink_to("empty")
    TABLE.write(tmp_path / "link", [b"one"])
    assert (tmp_path / "link").is_symlink() and (tmp_path / "empty").read_bytes() == b"one"
    with pytest.raises(CredaxError, match="folder"):
        TABLE.write(tmp_path, [b"one"], force=True)


def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path):
    def chunks():
        yield b"new"
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "a.csv"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match=r"No space left on device: '.*/a\.csv'"):
        replace_file(path, chunks())
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_sigterm_leaves_no_draft(tmp_path):
    script = (
        "import pathlib, signal; from credax.plumbing.files import replace_file; "
        f"replace_file(pathlib.Path({str(tmp_path / 'a')!r}), "
        "map(signal.raise_signal, [signal.SIGTERM]))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
