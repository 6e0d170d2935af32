"""A Python rank of the soak that never flushes: printf_probe.c, for the modes "crash RANK" and "hang"."""

import os
import resource
import signal
import struct
import sys

rank = int(os.environ["RANK"])
ledger = os.open("ledger", os.O_WRONLY)


def record(column: int, value: int) -> None:
    os.pwrite(ledger, struct.pack("q", value), (3 * rank + column) * 8)


record(0, os.getpid())
for stream, file in enumerate((sys.stdout, sys.stderr)):
    printed = 0
    # PYTHONIOENCODING is latin-1, so a character is a byte.
    with open(f"text.{rank}.{stream}", encoding=file.encoding) as text:
        for line in text:
            print(line, end="", file=file)
            printed += len(line)
            record(1 + stream, printed)
with open("clients", "a") as log:
    log.write("ready\n")
if sys.argv[1:3] == ["crash", str(rank)]:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.raise_signal(signal.SIGSEGV)
while True:
    signal.pause()
