"""Prints the share of the launch lines in a folder of job scripts that rankrun's dialects accept."""

import argparse
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from programs import BUILD

from .lines import FILES, Line, launch_lines
from .slurm_options import PLUGIN_OPTIONS, SlurmOptions

LARGEST_SCRIPT = 200_000
Sources = Mapping[Line, set[str]]
"""The repositories that have each line."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m launch_lines", description=__doc__)
    parser.add_argument("scripts", type=Path, help="a folder with the scripts under OWNER/REPOSITORY/")
    parser.add_argument("slurm_options", type=Path, help="src/common/slurm_opt.c of Slurm's source")
    return parser.parse_args()


def collect(folder: Path) -> Sources:
    sources = defaultdict(set)
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_size <= LARGEST_SCRIPT:
            for line in launch_lines(path.read_text(errors="replace")):
                sources[line].add("/".join(path.relative_to(folder).parts[:2]))
    return sources


def ask_parser(lines: list[Line]) -> list[tuple[bool, str]]:
    """For each line: whether it is accepted, and then its program or else the reason."""
    files = [word for name_and_text in FILES.items() for word in name_and_text]
    text = "".join("\t".join(line) + "\n" for line in lines)
    output = subprocess.check_output([str(BUILD / "bin/read_lines"), " ".join(PLUGIN_OPTIONS), *files],
                                     input=text.encode())
    answers = [answer.partition("\t") for answer in output.decode(errors="replace").split("\n")[:-1]]
    return [(outcome == "accepted", detail) for outcome, _, detail in answers]


def sort_out(lines: list[Line], slurm: SlurmOptions) -> tuple[list[Line], dict[Line, str]]:
    """The lines that are launches under their own launcher, and the reason for each that we refuse."""
    launches, refusals = [], {}
    for line, (is_accepted, detail) in zip(lines, ask_parser(lines), strict=True):
        program = slurm.program(line[1:]) if line[0] == "srun" else ""
        if program is None or detail == "no program is named":
            continue
        launches.append(line)
        if not is_accepted:
            refusals[line] = detail
        elif program and detail not in (program, "(left to srun)"):
            refusals[line] = f"the program is {program!r}, not {detail!r}"
    return launches, refusals


def repositories(lines: Iterable[Line], sources: Sources) -> int:
    return len({repository for line in lines for repository in sources[line]})


def show_share(title: str, lines: list[Line], refusals: Mapping[Line, str], sources: Sources) -> None:
    def share(total: int, refused: int) -> str:
        return f"{total - refused:6} of {total:5} ({1 - refused / max(total, 1):7.2%})"

    refused = [line for line in lines if line in refusals]
    print(f"{title:16}lines {share(len(lines), len(refused))}   "
          f"repositories {share(repositories(lines, sources), repositories(refused, sources))}")


def main() -> None:
    options = parse_options()
    sources = collect(options.scripts)
    launches, refusals = sort_out(sorted(sources), SlurmOptions(options.slurm_options))

    by_reason = defaultdict(list)
    for line, reason in refusals.items():
        by_reason[reason].append(line)
    for reason, lines in sorted(by_reason.items(), key=lambda item: -repositories(item[1], sources)):
        print(f"{repositories(lines, sources):3} repositories, {len(lines):3} lines: {reason}")
        print(f"    {min(map(' '.join, lines), key=len):.200}")

    print(f"{len(sources)} distinct lines, of which {len(sources) - len(launches)} are set aside. Accepted:")
    show_share("mpirun, mpiexec", [line for line in launches if line[0] != "srun"], refusals, sources)
    show_share("srun", [line for line in launches if line[0] == "srun"], refusals, sources)
    show_share("all", launches, refusals, sources)
    show_share("with options", [line for line in launches if line[1].startswith("-")], refusals, sources)


if __name__ == "__main__":
    main()
