"""The jobs on which the sessions of troubleshooting.md run. Each scene compares a session's output."""

import re
from collections.abc import Callable

from cluster import wait_until
from programs import CHECKOUT, MPI_BUILDS, require_command

from .looking import stuck_program
from .manual import Example, documented, tutorial
from .site import Site


def _steady(text: str) -> str:
    return re.sub(r"(pid|process|threading.py:) ?\d+|job [0-9a-f]{8}", "N", text)


def _session(words: str) -> Example:
    (found,) = [example for example in tutorial("troubleshooting.md") if words in example.text]
    return found


def _check(site: Site, example: Example, status: int = 0) -> None:
    output = site.run(f"{example.text} 2>&1", status).out
    assert example.shows(output, _steady), output


def _build_crash(site: Site) -> None:
    site.load(MPI_BUILDS["openmpi4"])
    site.run(f"mpicc.openmpi -g {CHECKOUT}/examples/crash.c -o crash")


def hung_python_job(site: Site, example: Example) -> None:
    site.load(MPI_BUILDS["openmpi4"])
    site.write("train.py", documented("def load_batch").text)
    job = site.start("rankrun --hosts n1:2,n2:2 --fast-start python3 train.py")
    wait_until(lambda: site.processes("python3"), "the ranks")
    wait_until(lambda: example.shows(site.run(example.text).out, _steady), "the stacks")
    site.run("rankctl kill")
    job.finish(143)


def crash(site: Site, example: Example) -> None:
    _build_crash(site)
    # On a busy machine, another rank may not have reached the barrier when rank 2 dies.
    wait_until(lambda: example.shows(site.run(example.text, 139).err, _steady), "the backtrace")


def gdb_on_hung_job(site: Site, example: Example) -> None:
    require_command("gdbserver")
    job = site.start(f"rankrun --hosts n1:2,n2:1 --fast-start {stuck_program(site, 'openmpi4')} 1")
    job.wait_for("ready", 3)
    _check(site, example)
    site.run("rankctl kill")
    job.finish(143)


def held_job(site: Site, example: Example) -> None:
    """Only the second of its two sessions needs the ranks to run."""
    require_command("gdbserver")
    _build_crash(site)
    launch = _session("--hold")
    job = site.start(launch.text)
    job.wait_for_message("rankctl release'.\n")
    assert launch.shows(job.err, _steady), job.err
    if example == launch:
        site.run("rankctl kill")
    else:
        _check(site, example)
    job.finish(143 if example == launch else 139)


def prompt(site: Site, example: Example) -> None:
    _check(site, example, 1)


SCENES: dict[str, Callable[[Site, Example], None]] = {_session(words).text: scene for words, scene in {
    "--samples": hung_python_job, "--threads": hung_python_job, "--backtrace": crash,
    "odd_rank": gdb_on_hung_job, "--hold": held_job, "rankctl release": held_job, "input(": prompt}.items()}
