"""Which variables a native library may read, as far as the strings in its file show."""

import os
import sys

from heddle_process import open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

ELF_64 = b"\x7fELF\x02"
# Where a compiler puts strings. The rest of a GPU library is code and symbols: gigabytes, and a minute's search.
STRING_SECTIONS = (b".rodata", b".lrodata", b".data")
BLOCK, LONGEST_NAME = 1 << 20, 256


def find_words(path: str, words: "set[str]") -> "set[str]":
    """Those of the names that a library holds as strings."""
    found: set[str] = set()
    if not words:
        return found
    # C ends a string with a NUL. Rust does not, but a short name alone is part of too many others.
    patterns = {word: os.fsencode(word) + (b"\0" if len(word) < 12 else b"") for word in words}
    try:
        with open_file(path, "rb", 0) as file:
            for start, size in string_sections(file) or [(0, file.seek(0, os.SEEK_END))]:
                for done in range(0, size, BLOCK):
                    block = os.pread(file.fileno(), min(BLOCK + LONGEST_NAME, size - done), start + done)
                    found.update(word for word, pattern in patterns.items() if pattern in block)
    except (OSError, OverflowError):
        return words
    return found


def string_sections(file: "BinaryIO") -> "list[tuple[int, int]]":
    """The start and size of each. There are none if the file has no table of its sections."""

    def number(record: bytes, at: int, size: int) -> int:
        return int.from_bytes(record[at : at + size], sys.byteorder)

    fd, length = file.fileno(), file.seek(0, os.SEEK_END)
    header = os.pread(fd, 64, 0)
    table, count, names_at = number(header, 40, 8), number(header, 60, 2), number(header, 62, 2)
    if not header.startswith(ELF_64) or names_at >= count:
        return []
    entries = [os.pread(fd, 64, table + 64 * index) for index in range(count)]
    places = [(number(entry, 24, 8), min(number(entry, 32, 8), length)) for entry in entries]
    names = os.pread(fd, places[names_at][1], places[names_at][0])
    return [place for entry, place in zip(entries, places) if names.startswith(STRING_SECTIONS, number(entry, 0, 4))]
