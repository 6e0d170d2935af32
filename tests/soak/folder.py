"""A launch's working directory: the texts for its ranks, and their account of what they did."""

import gzip
import shutil
import struct
import tempfile
from pathlib import Path

from .scenario import MOST_RANKS, Scenario
from .texts import STREAMS, make_text

LEDGER_ENTRY = struct.Struct("3q")  # As in soak_rank.c.


class LaunchFolder:
    def __init__(self, parent: Path, scenario: Scenario) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="launch-", dir=parent))
        self._ranks = scenario.ranks
        self.texts = {(rank, stream): make_text(scenario, rank, stream)
                      for rank in scenario.ranks for stream in STREAMS}
        files = {f"text.{rank}.{stream}": text for (rank, stream), text in self.texts.items()}
        files |= {"ledger": bytes(MOST_RANKS * LEDGER_ENTRY.size), "clients": b"", "gate": b"",
                  "wrapper": b'#!/bin/sh\n"$@"\nexit\n'}
        for name, contents in files.items():
            (self.path / name).write_bytes(contents)
        (self.path / "wrapper").chmod(0o755)
        self._own_names = {*files, "logged-in"}

    def __enter__(self) -> "LaunchFolder":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.path)

    def _ledger(self) -> list[tuple[int, ...]]:
        return list(LEDGER_ENTRY.iter_unpack((self.path / "ledger").read_bytes()))[:len(self._ranks)]

    def pids(self) -> list[int]:
        """0 for a rank that has not started."""
        return [entry[0] for entry in self._ledger()]

    def written(self) -> dict[tuple[int, int], int]:
        return {(rank, stream): entry[1 + stream] for rank, entry in enumerate(self._ledger())
                for stream in STREAMS}

    def open_gate(self) -> None:
        """Lets go of the ranks that are "gated", and of a login that `login_script` holds."""
        (self.path / "gate").unlink(missing_ok=True)

    def login_script(self) -> str:
        return f": >{self.path}/logged-in; while [ -e {self.path}/gate ]; do sleep 0.01; done"

    def has_logged_in(self) -> bool:
        return (self.path / "logged-in").exists()

    def clients_log(self) -> str:
        return (self.path / "clients").read_text(errors="replace")

    def unexpected_files(self) -> list[str]:
        return [f"file {file}" for file in self.path.iterdir()
                if file.name not in self._own_names and not file.name.startswith(("out.", "mux."))]


def read_output(file: Path) -> bytes:
    """An archive that was cut short gives nothing."""
    try:
        return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    except (EOFError, gzip.BadGzipFile):
        return b""
