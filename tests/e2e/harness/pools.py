"""Opens a pool, and fills it with jobs that run until they are told to end."""

from programs import RANKRUN

POOL = f"{RANKRUN.with_name('rankctl')} pool"
HOLD = 'echo "holding $(hostname)"; await test -e "$1"'


def open_pool(site, options, before=""):
    """Every later command of `site` runs as if under the pool, which ends when its input does."""
    pool = site.start(f"{before} {POOL} {options} -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    site.environment["RANKRUN_POOL"] = pool.out.strip()
    site.script(HOLD, "hold")
    return pool


def close_pool(pool):
    pool.close_input()
    return pool.finish()


def hold(site, ranks, until="end", options=""):
    job = site.start(f"rankrun -n {ranks} {options} ./hold {until}")
    job.wait_for("holding", ranks)
    return job


def queue(site, command):
    job = site.start(f"rankrun -v {command}")
    job.wait_for_message("asked the pool for slots")
    return job
