"""Times commands from inside a host, so that entering the host is no part of any figure.

Reads one JSON request a line, and answers each with one JSON line.
"""

import fcntl
import json
import os
import select
import signal
import sys
import time
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Request:
    command: list[str]
    environment: dict[str, str]
    limit_seconds: float
    reader: str | None
    """A shell command that gets the output and whose own output is returned; "" discards it."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    status: int | None
    """None if the limit passed."""
    out: str
    err: str
    cpu_seconds: float
    """Of the whole machine, and so of every host. It comes in ticks, so only a mean is exact."""


def machine_cpu_seconds() -> float:
    with open("/proc/stat") as statistics:
        user, nice, system, _idle, _waiting, *interrupts = map(int, statistics.readline().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def spawn(command: list[str], environment: dict[str, str], streams: list[int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
    return os.posix_spawn(command[0], command, environment, file_actions=actions, setsid=True,
                          setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])


def wait(pid: int, deadline: float) -> int | None:
    handle = os.pidfd_open(pid)
    ended = select.select([handle], [], [], max(0, deadline - time.perf_counter()))[0]
    os.close(handle)
    if not ended:
        os.killpg(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if ended else None


def take_text(descriptor: int) -> str:
    with open(descriptor, errors="replace") as file:
        file.seek(0)
        return file.read(1 << 20)


def measure(request: Request, null: int) -> Timing:
    # Append mode, because processes that share a memfd's offset overwrite each other.
    out, err = os.memfd_create("out"), os.memfd_create("err")
    for descriptor in (out, err):
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    reader = None
    if request.reader:
        source, sink = os.pipe()
        reader = spawn(["/bin/sh", "-c", request.reader], request.environment, [source, out, err])
        os.close(source)
    else:
        sink = os.dup(out if request.reader is None else null)

    cpu_before = machine_cpu_seconds()
    start = time.perf_counter()
    launcher = spawn(request.command, request.environment, [null, sink, err])
    os.close(sink)
    status = wait(launcher, start + request.limit_seconds)
    if reader is not None and wait(reader, start + request.limit_seconds) is None:
        status = None
    seconds = time.perf_counter() - start
    cpu_seconds = machine_cpu_seconds() - cpu_before
    return Timing(seconds, status, take_text(out), take_text(err), cpu_seconds)


def main() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for line in sys.stdin:
        print(json.dumps(asdict(measure(Request(**json.loads(line)), null))), flush=True)


if __name__ == "__main__":
    main()
