"""Runs random launches with random faults on test clusters, and counts what rankrun gets wrong."""

import argparse
import multiprocessing
import os
import signal
import sys
import textwrap
import time
from collections import Counter, defaultdict
from multiprocessing.connection import Connection, wait

from cluster import Cluster
from programs import RANKRUN

from . import draw, run_launch
from .lane import Lane
from .oracle import COUNTERS, LEFTOVERS, Finding, Outcome
from .scenario import NODES


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/soak", description=__doc__)
    parser.add_argument("--launches", type=int, help="how many (default 5000, or 1 with --only)")
    parser.add_argument("--minutes", type=float, default=30, help="start no launch after this (default 30)")
    parser.add_argument("--seed", type=int, default=1, help="decides every launch (default 1)")
    parser.add_argument("--only", type=int, metavar="NUMBER", help="repeat just this launch of the seed")
    parser.add_argument("--kind", action="append", default=[], help="keep to launches of this kind")
    parser.add_argument("--lanes", type=int, default=min(3 * (os.cpu_count() or 1), 16),
                        help="clusters at work at once (default 3 for each CPU, at most 16)")
    return parser.parse_args()


def chosen_numbers(options: argparse.Namespace) -> list[int]:
    if options.only is not None:
        return [options.only] * int(options.launches or 1)
    count = options.launches or 5000
    fitting = (number for number in range(1000 * count)
               if not options.kind or {*options.kind} <= {*draw(options.seed, number).kinds().values()})
    return [number for _, number in zip(range(count), fitting)]


def serve(seed: int, pipe: Connection) -> None:
    """A lane's process: answers each launch number with its outcome, and None with what is left at last."""
    with Cluster(len(NODES)) as cluster:
        lane = Lane(cluster)
        while (number := pipe.recv()) is not None:
            pipe.send((number, run_launch(lane, draw(seed, number))))
        findings = [Finding(LEFTOVERS, leftover) for leftover in lane.close()]
    pipe.send((None, Outcome(findings, "")))


class Tally:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._kinds: dict[str, Counter[str]] = defaultdict(Counter)
        self.launches = 0
        self.counters = dict.fromkeys(COUNTERS, 0)

    def add(self, number: int | None, outcome: Outcome) -> None:
        if number is not None:
            self.launches += 1
            for aspect, kind in draw(self._seed, number).kinds().items():
                self._kinds[aspect][kind] += 1
            if self.launches % 500 == 0:
                print(f"{self.launches} launches so far", file=sys.stderr)
        if outcome.findings:
            print("At the end of a lane's pools:" if number is None else
                  f"tools/soak --seed {self._seed} --only {number}")
            for finding in outcome.findings:
                self.counters[finding.counter] += finding.amount
                print(f"  {finding.counter}: {finding.detail}")
            print(textwrap.indent(outcome.account, "    "), flush=True)

    def show(self, seconds: float) -> None:
        print(f"{self.launches} launches of {RANKRUN} with seed {self._seed}, in {seconds:.0f} s")
        for aspect, kinds in self._kinds.items():
            counts = ", ".join(f"{kind}={count}" for kind, count in kinds.most_common())
            print(textwrap.fill(counts, 110, initial_indent=f"  {aspect:18}", subsequent_indent=" " * 20,
                                break_on_hyphens=False))
        for counter, count in self.counters.items():
            print(f"{counter:22}{count}")


def main() -> int:
    options = parse_options()
    numbers = chosen_numbers(options)[::-1]
    if not numbers:
        sys.exit(f"soak: no launch is of the kinds {', '.join(options.kind)}; see tests/soak/scenario.py")
    # Lanes then take their clusters down, and rankrun does not inherit a signal that is ignored.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    began, tally = time.monotonic(), Tally(options.seed)
    pipes = []
    for _ in range(min(options.lanes, len(numbers))):
        near, far = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(options.seed, far), daemon=True).start()
        far.close()
        near.send(numbers.pop())
        pipes.append(near)
    while pipes:
        for pipe in [pipe for ready in [wait(pipes)] for pipe in pipes if pipe in ready]:
            number, outcome = pipe.recv()
            tally.add(number, outcome)
            if number is None:
                pipes.remove(pipe)
            else:
                has_time = time.monotonic() - began < 60 * options.minutes
                pipe.send(numbers.pop() if numbers and has_time else None)
    for lane in multiprocessing.active_children():
        lane.join()
    tally.show(time.monotonic() - began)
    if numbers:
        print(f"The time limit left {len(numbers)} launches undone.")
    return 1 if any(tally.counters.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
