"""A text file as rows of cells: its encoding, its line ends and its delimiter."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lssvm_sweep.data.sources import files
from lssvm_sweep.data.sources.decimals import is_number
from lssvm_sweep.errors import InputError

DELIMITERS = "\t;|, "
"""In order of preference. The space stands for any run of spaces and tabs."""
MAX_LINE_CHARACTERS = 2**28
SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**20
_FEWEST_SAMPLE_LINES = 10

Line = tuple[int, str]
"""A line with its number, counting from 1."""


@dataclass(frozen=True)
class Record:
    line: int
    cells: list[str]
    """Without the empty ones at the end."""
    comment: bool
    """Whether the line began with `# `, as the header of `numpy.savetxt` does."""


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[Line]]:
    """The lines that are not blank."""
    with files.reading(path), files.open_bytes(path) as stream:
        encoding = _encoding(stream.read(4))
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
            try:
                yield _lines(text)
            except UnicodeError as error:
                raise InputError(f"the text is damaged ({error}); save it as UTF-8") from None


def _encoding(start: bytes) -> str:
    if start.startswith(codecs.BOM_UTF32_LE):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1::2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if start[::2] == b"\0\0" else "utf-8-sig"


def _lines(text: io.TextIOBase) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"line {number} is over {MAX_LINE_CHARACTERS:,} characters long")
        if "\0" in line:
            raise InputError(
                f"line {number} holds a zero byte: the file is damaged, "
                "or is not an IDX, .npy, .npz or text file"
            )
        if not line.isascii():
            line = _repaired(line)
        if line.strip(" \t\n\x1a"):
            yield number, line.rstrip("\n")


def _repaired(line: str) -> str:
    """What is not UTF-8 is taken as Windows-1252, which Excel writes in Western locales."""
    if re.search("[\udc80-\udcff]", line):
        line = line.encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return re.sub("[\ufeff\u200b]", "", line)


def read_records(
    lines: Iterator[Line], decimal: str | None
) -> tuple[str, list[Record], Iterator[Record]]:
    """The delimiter, the first records, and the rest."""
    head = _head(lines)
    if head and (declared := re.fullmatch(r'"?sep=(.)"?[\t;,]*', head[0][1])):
        delimiter, head = declared[1], head[1:]
    else:
        delimiter = _delimiter([text[:1000] for _, text in head[-20:]], decimal)
    records, sample = split(chain(head, lines), delimiter), []
    for record in records:
        sample.append(record)
        if not head or record.line >= head[-1][0]:
            break
    return delimiter, sample, records


def _head(lines: Iterator[Line]) -> list[Line]:
    """Enough lines to see past a title, and fewer where they are long."""
    head, characters = [], 0
    for line in lines:
        head.append(line)
        characters += min(len(line[1]), _SAMPLE_CHARACTERS // _FEWEST_SAMPLE_LINES)
        if len(head) == SAMPLE_LINES or characters >= _SAMPLE_CHARACTERS:
            break
    return head


def _delimiter(texts: list[str], decimal: str | None) -> str:
    """Of those on most lines, the one that leaves the most digits inside numbers."""
    texts = [text for text in texts if re.search(r"\d", text)]
    quotes = any('"' in text for text in texts)
    possible = [delimiter for delimiter in DELIMITERS if delimiter != decimal or quotes]
    texts = [re.sub(r'"[^"]*"', _unquoted, text) for text in texts]

    def is_common(delimiter: str) -> bool:
        # A space also occurs inside cells, as in "class 1": it counts between numbers alone.
        pattern = r"\d +[-+.]*\d" if delimiter == " " else re.escape(delimiter)
        return 2 * sum(bool(re.search(pattern, text)) for text in texts) >= len(texts)

    def digits_in_numbers(delimiter: str) -> int:
        cells = chain.from_iterable(_plain_cells(text, delimiter) for text in texts)
        return sum(sum(map(str.isdigit, cell)) for cell in cells if is_number(cell))

    return max(filter(is_common, possible), key=digits_in_numbers, default=" ")


def _unquoted(quoted: re.Match[str]) -> str:
    """A stand-in for a quoted cell that no delimiter splits: its digits, if it is a number."""
    return re.sub(r"\D", "", quoted[0]) if is_number(quoted[0][1:-1]) else "text"


def _plain_cells(text: str, delimiter: str) -> list[str]:
    return text.split(None if delimiter == " " else delimiter)


def split(lines: Iterable[Line], delimiter: str) -> Iterator[Record]:
    """The records that have a filled cell."""
    lines = iter(lines)
    for number, text in lines:
        comment = text.startswith("#") and not text[1:2].strip("# \t")
        if comment:
            text = text.lstrip("# \t")
        if '"' in text and not (comment and text.count('"') % 2):
            cells = _quoted_cells(number, text, lines, delimiter)
        else:
            cells = _plain_cells(text, delimiter)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Record(number, cells, comment)


def _quoted_cells(number: int, text: str, following: Iterator[Line], delimiter: str) -> list[str]:
    """A quote left open takes in the following lines, and must then end its cell."""
    left_open = text.count('"') % 2 == 1
    more = (f"\n{line}" for _, line in following) if left_open else ()
    if delimiter == " ":
        text = text.replace("\t", " ").strip()
    reader = csv.reader(
        chain([text], more), delimiter=delimiter, skipinitialspace=True, strict=left_open
    )
    try:
        return next(reader)
    except csv.Error:
        raise InputError(f'line {number}: a quote (") is not closed; close or remove it') from None
