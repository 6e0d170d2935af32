"""The far end of a launch's stdout and stderr."""

import os
import select
import time

from .scenario import PIPE_BYTES, Scenario

SLOW_BYTES_A_SECOND = 6e6


class Reader:
    def __init__(self, scenario: Scenario, stdout_file: int | None) -> None:
        self._kind = scenario.output
        self._received: dict[int, bytearray] = {}
        self._open: list[int] = []
        self._next_read_at = 0.0
        self._wanted = scenario.text_bytes % (PIPE_BYTES // 2)
        stdout = self._add_pipe() if stdout_file is None else stdout_file
        self._stdout = self._open[0] if self._open else None
        self.far_ends = (stdout, os.dup(stdout) if self._kind == "one-pipe" else self._add_pipe())

    def _add_pipe(self) -> int:
        near, far = os.pipe()
        self._open.append(near)
        self._received[near] = bytearray()
        return far

    @property
    def is_at_end(self) -> bool:
        return not self._open

    @property
    def outputs(self) -> list[bytes]:
        return [bytes(received) for received in self._received.values()]

    def _close(self, pipe: int) -> None:
        self._open.remove(pipe)
        os.close(pipe)

    def read(self, seconds: float, launcher_runs: bool) -> None:
        """Takes what this kind of reader would, waiting for it no longer than `seconds`."""
        is_resting = launcher_runs and (self._kind == "stuck-reader" or time.monotonic() < self._next_read_at)
        watched = [pipe for pipe in self._open if pipe != self._stdout or not is_resting]
        for pipe in select.select(watched, [], [], seconds)[0]:
            data = os.read(pipe, PIPE_BYTES // 2)
            self._received[pipe] += data
            is_stdout = pipe == self._stdout
            if is_stdout and self._kind == "slow-reader":
                self._next_read_at = time.monotonic() + len(data) / SLOW_BYTES_A_SECOND
            has_enough = self._kind == "closed-pipe" and len(self._received[pipe]) > self._wanted
            if not data or (is_stdout and has_enough):
                self._close(pipe)

    def close(self) -> None:
        for pipe in list(self._open):
            self._close(pipe)
