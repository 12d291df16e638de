"""Reading text files as people save them: UTF-8, UTF-16 or UTF-32, with or without a mark."""

import codecs
import gzip
import io
import re
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, TextIO

from credax.errors import CredaxError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """With U+FFFD for each half of a character, which JSON can hold and UTF-8 cannot."""
    return _SURROGATE.sub("\ufffd", text)


def unzipped(path: Path) -> Path:
    """The path without a final ".gz", which leaves the suffix that tells the format."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def open_text(path: str | PathLike[str]) -> TextIO:
    """Open a text file for streaming. Line ends are left as they are, as `csv` needs.

    Bytes that are not valid raise `CredaxError` with the file and line; no legacy code page is
    guessed, since a wrong guess misreads silently.
    """
    try:
        raw = (open if unzipped(Path(path)) == Path(path) else gzip.open)(path, "rb")
    except OSError as error:
        raise CredaxError(f"{path}: {error.strerror}") from None
    encoding, mark = _detect(raw.peek(_SAMPLE))  # type: ignore[attr-defined]
    raw.read(mark)
    return _Text(raw, encoding=encoding, newline="")


def read_text(path: str | PathLike[str]) -> str:
    with open_text(path) as file:
        return file.read()


def _detect(head: bytes) -> tuple[str, int]:
    """The encoding and the length of its mark. Without one, zero bytes give wide text away."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    zeros = [head[offset::4].count(0) > len(head) / 16 for offset in range(4)]
    if zeros[1] and zeros[2] and zeros[0] != zeros[3]:
        return "utf-32-be" if zeros[0] else "utf-32-le", 0
    if zeros[0] == zeros[2] != zeros[1] == zeros[3]:
        return "utf-16-be" if zeros[0] else "utf-16-le", 0
    return "utf-8", 0


class _Text(io.TextIOWrapper):
    def read(self, size: int | None = -1, /) -> str:
        try:
            return super().read(size)
        except UnicodeDecodeError:
            self._refuse()

    def readline(self, size: Any = -1, /) -> Any:
        try:
            return super().readline(size)
        except UnicodeDecodeError:
            self._refuse()

    def _refuse(self) -> NoReturn:
        raise CredaxError(
            f"{self.name}{self._bad_line()}: the text is not valid {self.encoding.upper()}. "
            "Save the file as UTF-8."
        ) from None

    def _bad_line(self) -> str:
        """Decoding runs a block ahead of the reader, so the line takes a second pass to find."""
        if not self.buffer.seekable():
            return ""
        self.seek(0)
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        try:
            while block := self.buffer.read(1 << 16):
                line += decoder.decode(block).count("\n")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(self.encoding, "replace").count("\n")
        return f", line {line}"
