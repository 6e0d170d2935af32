"""Runs random launches under the real launchers and under rankrun, and prints where they differ."""

import argparse
import itertools
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait

from cluster import Cluster
from programs import RANKRUN

from .case import NODES, Case
from .generator import LAUNCHERS, draw, in_batches
from .stage import Stage
from .trial import Verdict, reduce_case, try_case

SUMMARIES = ("same", "as documented", "both refuse", "real hangs", "differ")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/differential", description=__doc__)
    parser.add_argument("--cases", type=int, default=2000, help="how many (default 2000)")
    parser.add_argument("--seed", type=int, default=1, help="decides every case (default 1)")
    parser.add_argument("--first", type=int, default=0, metavar="NUMBER", help="start at this case")
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="run just these cases")
    parser.add_argument("--launcher", action="append", choices=LAUNCHERS, help="keep to this real launcher")
    parser.add_argument("--reduce", action="store_true", help="cut down each case that differs")
    parser.add_argument("--lanes", type=int, default=min(os.cpu_count() or 1, 16),
                        help="clusters at work at once (default one for each CPU, at most 16)")
    return parser.parse_args()


def chosen_numbers(options: argparse.Namespace) -> list[int]:
    fitting = (number for number in itertools.count(options.first)
               if draw(options.seed, number).launcher in (options.launcher or LAUNCHERS))
    return list(options.only or itertools.islice(fitting, options.cases))


def serve(options: argparse.Namespace, pipe: Connection) -> None:
    """A lane's process. It answers a batch of numbers with a verdict for each, and then with None."""
    with Cluster(len(NODES)) as cluster, Stage(cluster) as stage:
        while batch := pipe.recv():
            for number in batch:
                case = draw(options.seed, number)
                verdict = try_case(stage, case)
                if verdict.faults and options.reduce:
                    case, verdict = reduce_case(stage, case, verdict)
                pipe.send((number, case, verdict))
            pipe.send(None)


def run_lanes(options: argparse.Namespace) -> Iterator[tuple[int, Case, Verdict]]:
    batches = in_batches(options.seed, chosen_numbers(options))[::-1]
    pipes = []
    for _ in range(min(options.lanes, len(batches))):
        near, far = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(options, far), daemon=True).start()
        far.close()
        near.send(batches.pop())
        pipes.append(near)
    while pipes:
        ready = wait(pipes)
        for pipe in [pipe for pipe in pipes if pipe in ready]:
            if answer := pipe.recv():
                yield answer
            elif batches:
                pipe.send(batches.pop())
            else:
                pipe.send(None)
                pipes.remove(pipe)
    for lane in multiprocessing.active_children():
        lane.join()


class Tally:
    def __init__(self) -> None:
        self._summaries: dict[str, Counter[str]] = defaultdict(Counter)
        self._allowed: Counter[str] = Counter()

    def add(self, launcher: str, verdict: Verdict) -> None:
        for row in (launcher, "all"):
            self._summaries[row][verdict.summary] += 1
        self._allowed.update(verdict.allowed)

    def count(self, summary: str) -> int:
        return self._summaries["all"][summary]

    def show(self) -> None:
        print(" " * 10 + "".join(f"{summary:>15}" for summary in SUMMARIES))
        for row in [*LAUNCHERS, "all"]:
            print(f"{row:10}" + "".join(f"{self._summaries[row][summary]:15}" for summary in SUMMARIES))
        for words, count in self._allowed.most_common():
            print(f"{count:6} allowed by: {words}")


def main() -> int:
    options = parse_options()
    # Lanes then take their clusters down, and launchers do not inherit a signal that is ignored.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    began, tally = time.monotonic(), Tally()
    try:
        for number, case, verdict in run_lanes(options):
            tally.add(case.launcher, verdict)
            if verdict.faults or verdict.real_hangs or options.only:
                print(f"tools/differential --seed {options.seed} --only {number}  # {verdict.summary}",
                      case, *verdict.faults, sep="\n  ", flush=True)
    finally:
        print(f"{RANKRUN} with seed {options.seed}, in {time.monotonic() - began:.0f} s")
        tally.show()
    return 1 if tally.count("differ") else 0


if __name__ == "__main__":
    sys.exit(main())
