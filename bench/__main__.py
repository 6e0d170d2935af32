"""The command line of bench/run."""

import argparse
import itertools
import os
import sys
from pathlib import Path

from cluster import Cluster
from programs import RANKRUN, Unavailable

from . import report
from .cases import CASES
from .outcome import Outcome, print_summary


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures rankrun on the test cluster. Exits 1 if a goal is missed.",
        epilog="cases:\n" + "\n".join(f"  {name:21}{case.title}" for name, case in CASES.items()))
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--rounds", type=int,
                        help="timed runs of each launcher; default: until the ratio settles")
    parser.add_argument("--table", action="store_true",
                        help="run nothing; print the latest races as a table")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="run nothing; draw them as SVG")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no such case: {' '.join(unknown)}; see --help")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not os.access(RANKRUN, os.X_OK):
        parser.error(f"{RANKRUN} does not exist; build it, or set RANKRUN")
    return arguments


def run_case(name: str, cluster: Cluster, rounds: int | None) -> Outcome:
    print(f"{name}: {CASES[name].title}", flush=True)
    try:
        outcome = CASES[name].run(cluster, rounds)
    except Unavailable as lack:
        outcome = Outcome("skipped", details=(str(lack),))
    finally:
        cluster.reset()
    if outcome.standing:
        report.save(name, outcome.standing)
    for line in (*outcome.details, f"{outcome.figure}  {outcome.verdict}".rstrip()):
        print(f"    {line}", flush=True)
    return outcome


def main() -> int:
    arguments = parse_arguments()
    if arguments.table:
        print(report.table(arguments.cases or list(CASES)))
    if arguments.chart:
        report.draw_chart(arguments.chart)
    if arguments.table or arguments.chart:
        return 0
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.2f}; "
          "times are medians, and ratios have their 95% intervals\n")
    outcomes = {}
    for hosts, names in itertools.groupby(arguments.cases or CASES, lambda name: CASES[name].hosts):
        with Cluster(max(1, hosts)) as cluster:
            for name in names:
                outcomes[name] = run_case(name, cluster, arguments.rounds)
    print()
    print_summary(outcomes)
    return 0 if all(outcome.passed for outcome in outcomes.values()) else 1


try:
    sys.exit(main())
except Unavailable as lack:
    sys.exit(f"bench: {lack}")
