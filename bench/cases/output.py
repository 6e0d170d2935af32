"""Ranks that write as fast as they can."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import Cluster
from programs import program

from ..launchers import HYDRA_4, HYDRA_5, OURS, Shape, bare
from ..race import Output, Race, Stopwatch
from ..stopwatch import Request, Timing

LINES_IN_100_MB = 1_250_000
# Lines that are whole come in four kinds, one for each rank.
WHOLE_LINES = Output("kinds 4 lines 5000000\n", 1, reader="""
    uniq -c | awk '!seen[$2]++ { kinds++ } { lines += $1 } END { print "kinds", kinds, "lines", lines }'
""")
ALL_BYTES = Output("400000000\n", 1, reader="exec wc -c")
HYDRAS = [HYDRA_4, HYDRA_5]


def write_100_mb() -> list[str]:
    return [program("line_writer"), str(LINES_IN_100_MB), "80"]


@dataclass(frozen=True)
class _CountingFiles:
    """Gives the sizes of a run's files as its output, and removes them, outside its time."""

    watch: Stopwatch
    folder: Path

    def measure(self, request: Request) -> Timing:
        command = [word.replace("FOLDER", str(self.folder)) for word in request.command]
        timing = self.watch.measure(replace(request, command=command))
        files = list(self.folder.iterdir())
        sizes = "".join(f"{file.stat().st_size} bytes\n" for file in files)
        for file in files:
            file.unlink()
        return replace(timing, out=sizes)


class FileRace(Race):
    @contextlib.contextmanager
    def stopwatch(self, cluster: Cluster) -> Iterator[Stopwatch]:
        folder = cluster.folder / "out"
        folder.mkdir(exist_ok=True)
        with super().stopwatch(cluster) as watch:
            yield _CountingFiles(watch, folder)


CASES = {
    "output-null": Race("4 ranks write 100 MB each, to /dev/null", Shape(4), write_100_mb, HYDRAS, goal=0.65,
                        limit_seconds=30, output=Output(reader=""), audit=WHOLE_LINES),
    "output-pipe": Race("4 ranks write 100 MB each, to a pipe", Shape(4), write_100_mb, HYDRAS, goal=0.65,
                        limit_seconds=30, output=ALL_BYTES, audit=WHOLE_LINES),
    "output-4x1": Race("4 hosts write 100 MB each, over ssh to a pipe", Shape(1, 4), write_100_mb, HYDRAS,
                       goal=1.0, limit_seconds=30, output=ALL_BYTES, audit=WHOLE_LINES,
                       floor=bare("-o", "-"), floor_output=Output()),
    "files-4x1": FileRace("4 hosts write 100 MB each, to a file for each rank", Shape(1, 4), write_100_mb,
                          [hydra.with_options("-outfile-pattern", "FOLDER/%r") for hydra in HYDRAS],
                          goal=0.95, floor_goal=1.1, ours=OURS.with_options("--output", "FOLDER/%r"),
                          floor=bare("-o", "FOLDER/"), limit_seconds=30,
                          output=Output("100000000 bytes\n", 4)),
}
