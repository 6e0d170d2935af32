"""Picks the launch lines out of a script's commands, and fills in what the script leaves to its run."""

import re
from collections.abc import Iterator

from .shell import ASSIGNMENT, UNKNOWN, simple_commands

Line = tuple[str, ...]
"""A launcher's name, and then its arguments."""

LAUNCHERS = {"mpirun", "oshrun", "mpiexec", "mpiexec.hydra", "srun"}
PREFIXES = {"time", "exec", "eval", "env", "nohup", "command", "do", "then", "else", "if", "!", "{"}

# A value of the right kind for each option, by its name without dashes. For any other option, "2" will do.
SAMPLES = {
    "core": "bind-to map-by rank-by", "cores": "cpu-bind cpu_bind", "block": "m distribution",
    "NAME": "x export genvlist envlist", "ssh": "bootstrap launcher", "pmi2": "mpi", "gpu:1": "gres",
    "nomultithread": "hint", "closest": "gpu-bind", "NAME=2": "env genv",
}
SAMPLE_OF = {option: sample for sample, options in SAMPLES.items() for option in options.split()}

COUNTS = {"n", "np", "ppn"}

# The corpus lacks the files that these options name, so each gets one of FILES.
FILE_OF = {"rankfile": "ranks", "rf": "ranks", "app": "programs", "configfile": "programs"}
FILES = {"programs": "-n 1 program\n", "ranks": "".join(f"rank {rank}=n1 slot=0\n" for rank in range(5000))}


def _value(option: str, text: str) -> str:
    name = option.lstrip("-") if option.startswith("-") else ""
    if name in FILE_OF:
        return FILE_OF[name]
    if name in COUNTS and not text.isdigit() and not text.startswith("-"):
        return "2"  # A template's word, such as NPROCS.
    text = re.sub(f"^{UNKNOWN}+(?=:|$)", SAMPLE_OF.get(name, "2"), text)
    return re.sub(f"{UNKNOWN}+", "2", text).replace("\t", " ")


def _filled_in(arguments: list[str]) -> Iterator[str]:
    for previous, word in zip(["", *arguments], arguments):
        option, equals, value = word.partition("=")
        if word.startswith("-") and equals:
            yield _value("", option) + "=" + _value(option, value)
        else:
            yield _value(previous, word)


def launch_lines(script: str) -> Iterator[Line]:
    for words in simple_commands(script):
        while words and (words[0].rpartition("/")[2] in PREFIXES or ASSIGNMENT.fullmatch(words[0])):
            words = words[1:]
        launcher = words[0].rpartition("/")[2] if words else ""
        if launcher in LAUNCHERS:
            yield (launcher, *_filled_in([word for word in words[1:] if word]))
