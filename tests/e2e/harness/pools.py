"""Opens a pool, and fills it with jobs that run until they are told to end."""

from programs import RANKRUN

from .job import Job, Result
from .site import Site

POOL = f"{RANKRUN.with_name('rankctl')} pool"
HOLD = 'echo "holding $(hostname)"; await test -e "$1"'


def open_pool(site: Site, options: str, before: str = "") -> Job:
    """Every later command of `site` runs as if under the pool, which ends when its input does."""
    pool = site.start(f"{before} {POOL} {options} -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    site.environment["RANKRUN_POOL"] = pool.out.strip()
    site.script(HOLD, "hold")
    return pool


def close_pool(pool: Job) -> Result:
    pool.close_input()
    return pool.finish()


def hold(site: Site, ranks: int, until: str = "end", options: str = "") -> Job:
    job = site.start(f"rankrun -n {ranks} {options} ./hold {until}")
    job.wait_for("holding", ranks)
    return job


def queue(site: Site, command: str) -> Job:
    job = site.start(f"rankrun -v {command}")
    job.wait_for_message("asked the pool for slots")
    return job
