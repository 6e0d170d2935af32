"""What ranks write. Each rank's stream has eight byte values of its own, so every byte shows its writer.

All are above 127, which sets them apart from newlines, labels and rankrun's messages.
"""

import functools
import random
import re

from .scenario import Scenario

STREAMS = (0, 1)
ASCII = bytes(range(128))
_RANK_OF_BYTE = bytes(value >> 4 & 7 for value in range(256))


def _alphabet(rank: int, stream: int) -> range:
    first = 128 + 16 * rank + 8 * stream
    return range(first, first + 8)


@functools.cache
def _all_but(rank: int, stream: int) -> bytes:
    return bytes(value for value in range(256) if value not in _alphabet(rank, stream))


def make_text(scenario: Scenario, rank: int, stream: int) -> bytes:
    """Whole lines of random content. stderr gets an eighth as much as stdout."""
    chance = random.Random(f"{scenario.seed}/{rank}/{stream}")
    size = scenario.text_bytes >> 3 * stream
    text = bytearray(chance.randbytes(size).translate(bytes(_alphabet(rank, stream)) * 32))
    ends = slice(scenario.line_bytes, size - 2, scenario.line_bytes)
    if size:
        text[ends] = b"\n" * len(text[ends])
        text[-1:] = b"\n"
    return bytes(text)


def without_quotations(output: bytes) -> bytes:
    """A failure's message may repeat the rank's last lines, and those must not count twice."""
    return re.sub(rb"(?m)^  \| .*\n?", b"", output)


def part_of(output: bytes, rank: int, stream: int) -> bytes:
    """The bytes in `output` that this stream wrote, without its newlines."""
    return output.translate(None, _all_but(rank, stream))


def lines_by_rank(output: bytes) -> dict[int, list[bytes]] | None:
    """Each rank's lines without their labels, or None if two ranks share a line."""
    lines: dict[int, list[bytes]] = {}
    for line in output.translate(None, ASCII.replace(b"\n", b"")).split():
        writers = line.translate(_RANK_OF_BYTE)
        if writers.count(writers[0]) != len(writers):
            return None
        lines.setdefault(writers[0], []).append(line)
    return lines


def messages_in(output: bytes) -> str:
    """The lines in which no rank has a byte."""
    return "".join(line.decode() + "\n" for line in output.split(b"\n") if line and line.isascii())
