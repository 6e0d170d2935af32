"""What the tests of rankctl share."""

import json
import os
from pathlib import Path
from typing import Any

from cluster import wait_until
from programs import BUILD, CHECKOUT, MPI_BUILDS, RANKRUN, Unavailable
from programs.compiler import compile_program

from .site import Site

RANKCTL = RANKRUN.with_name("rankctl")
GUEST, OTHER_GUEST = 61001, 61002


def ask(site: Site, arguments: str, status: int = 0, host: str | None = None) -> Any:
    """What `rankctl ARGUMENTS --json` prints."""
    return json.loads(site.run(f"{RANKCTL} {arguments} --json", status, host).out)


def wait_for_states(site: Site, **states: str) -> Any:
    """The job's status, once its ranks are in just these states."""
    def matching_status() -> Any:
        # The tasks of a step start before their job can be asked.
        status = json.loads(site.run(f"{RANKCTL} status --json || echo null").out)
        return status if status and status["states"] == states else None

    return wait_until(matching_status, f"the states {states}")


def as_user(uid: int) -> str:
    """The start of a command that runs as that user."""
    if os.geteuid() != 0:
        raise Unavailable("acting as another user needs root")
    return f"{Path(__file__).with_name('as-user')} {uid} {BUILD} {CHECKOUT}/build"


def stuck_program(site: Site, name: str) -> str:
    """stuck_probe.c with debug information, for an MPI build that is now loaded."""
    build = MPI_BUILDS[name]
    site.load(build)
    return compile_program("stuck_probe", name, (*build.compiler, "-g"))
