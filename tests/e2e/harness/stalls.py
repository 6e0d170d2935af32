"""Plays a file system that has stalled, with a lease on one file."""

from .job import Job
from .site import Site

# Whoever opens the file waits until the lease is given up, and the holder is told by SIGIO.
HOLD_LEASE = """
    import fcntl, os, signal, sys
    signal.signal(signal.SIGIO, lambda *_: os.write(1, b"wanted\\n"))
    fcntl.fcntl(os.open(sys.argv[1], os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
    print("held", flush=True)
    sys.stdin.read()
"""


def stall(site: Site, name: str) -> Job:
    """Gives the holder, which prints "wanted" when someone waits and lets go when its input ends."""
    site.write("lease.py", HOLD_LEASE)
    holder = site.start(f"python3 lease.py {name}")
    holder.wait_for("held")
    return holder
