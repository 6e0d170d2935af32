"""A command that a test has started: its output so far, and how it ends."""

import os
import re
import select
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from cluster import wait_until


def _text(data: bytearray) -> str:
    return data.decode(errors="surrogateescape")


def mentions(text: str, fact: str) -> bool:
    """Whether `text` has `fact` with its numbers whole: "rank 15" does not mention "rank 1"."""
    before = r"(?<!\w)(?<!\d\.)" if re.match(r"\w*\d", fact) else ""
    after = r"(?!\.?\d)" if fact[-1:].isdigit() else ""
    return re.search(before + re.escape(fact) + after, text) is not None


# Whether a failure's message has this part depends on how fast the other ranks complain.
LAST_WORDS = re.compile(r"^  The last that it wrote.*:\n(?:  \| .*\n)+", re.MULTILINE)
# Any start takes three seconds on a machine that is busy enough.
SLOW_START = re.compile(
    r"rankrun: waiting for (?:rankrun to start on .*|.* to check the program and directory) \(\d+ s\)\n")


@dataclass(frozen=True)
class Result:
    """Without LAST_WORDS and SLOW_START, which the job's own `out` and `err` have."""

    out: str
    err: str

    @property
    def lines(self) -> list[str]:
        """The lines of stdout, sorted, since ranks write in no fixed order."""
        return sorted(self.out.splitlines())

    def says(self, *facts: str) -> bool:
        """Whether rankrun printed a message, and stderr mentions all of `facts`, in either case."""
        return "rankrun: " in self.err and all(mentions(self.err.lower(), fact.lower()) for fact in facts)


class Job:
    """Its output is read only while a test waits for it, so a test can be a slow reader."""

    def __init__(self, description: str, command: Sequence[str], environment: Mapping[str, str],
                 on_terminal: bool) -> None:
        self._description = description
        self._out, self._err = bytearray(), bytearray()
        self._open: dict[IO[bytes], bytearray] = {}
        if on_terminal:
            screen, device = os.openpty()
            self._process = subprocess.Popen(["setsid", "--ctty", *command], env=environment,
                                             stdin=device, stdout=device, stderr=device)
            os.close(device)
            self._keyboard: IO[bytes] = open(os.dup(screen), "wb", buffering=0)
            self._open[open(screen, "rb", buffering=0)] = self._out
        else:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe,
                                             stderr=pipe, bufsize=0, start_new_session=True)
            assert self._process.stdin and self._process.stdout and self._process.stderr
            self._keyboard = self._process.stdin
            self._open = {self._process.stdout: self._out, self._process.stderr: self._err}

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def out(self) -> str:
        return _text(self._out)

    @property
    def err(self) -> str:
        return _text(self._err)

    def type(self, text: str) -> None:
        self._keyboard.write(text.encode())

    def close_input(self) -> None:
        self._keyboard.close()

    def send(self, signal_number: int) -> None:
        self._process.send_signal(signal_number)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait_for(self, text: str, times: int = 1) -> None:
        """Waits until stdout, or the terminal, has shown `text` so many times."""
        self._read_until(lambda: self.out.count(text) >= times, f"{times} of {text!r} on stdout")

    def wait_for_message(self, text: str) -> None:
        self._read_until(lambda: mentions(self.err, text), f"{text!r} on stderr")

    def wait_without_reading(self) -> None:
        wait_until(lambda: not self.is_running(), f"the end of: {self._description}")

    def finish(self, status: int = 0) -> Result:
        """Waits for the end and checks the status, which is -N for death by signal N."""
        self._read_until(lambda: not self._open, "the end of the output")
        self.wait_without_reading()
        if self._process.returncode != status:
            raise self._failure(f"the status is {self._process.returncode}, not {status}")
        if "Sanitizer" in self.err or "runtime error:" in self.err:
            raise self._failure("a sanitizer reported an error")
        return Result(SLOW_START.sub("", self.out), SLOW_START.sub("", LAST_WORDS.sub("", self.err)))

    def hang_up(self) -> None:
        for stream in (self._keyboard, *self._open):
            stream.close()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.hang_up()

    def _read_some(self) -> bool:
        ready = select.select(list(self._open), [], [], 0.02)[0]
        for stream in ready:
            try:
                data = stream.read(1 << 20)
            except OSError:  # How a terminal says that its last user has gone.
                data = b""
            self._open[stream] += data
            if not data:
                stream.close()
                del self._open[stream]
        return bool(ready)

    def _read_until(self, condition: Callable[[], bool], what: str) -> None:
        def is_settled() -> bool:
            for _ in range(100):  # Bounded, so that endless output still meets the hang guard.
                if condition() or not self._open:
                    return True
                if not self._read_some():
                    break
            return False

        try:
            wait_until(is_settled, what)
        except TimeoutError as error:
            raise self._failure(str(error)) from None
        if not condition():
            raise self._failure(f"the output ended without {what}")

    def _failure(self, problem: str) -> AssertionError:
        return AssertionError(f"{problem}\n$ {self._description}\n"
                              f"--- stdout\n{self.out[-2000:]}\n--- stderr\n{self.err[-4000:]}")
