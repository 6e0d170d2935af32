"""A shell in which `srun` is rankrun's, with Slurm's own further on the PATH."""

import difflib

from programs import BUILD, MPI_BUILDS

from .site import Site

COMPAT = BUILD / "libexec/rankrun/compat"
REAL_SRUN = "/usr/bin/srun"


def with_our_srun(site: Site) -> Site:
    site.environment["PATH"] = f"{COMPAT}:{site.environment['PATH']}"
    return site


def under_both(site: Site, allocation: str, script: str) -> list[str]:
    """Runs a script in a job, with Slurm's srun and then with ours. Gives the lines that both print."""
    site.script(script, "steps")
    site.script(f"PATH=${{PATH#{COMPAT}:}} ./steps >real </dev/null; ./steps >ours </dev/null; true", "both")
    said = site.run(f"salloc -Q {allocation} ./both").err
    real, ours = (sorted(site.read(name).splitlines()) for name in ("real", "ours"))
    assert ours == real, "\n".join([*difflib.unified_diff(real, ours, "Slurm's", "ours", lineterm=""), said])
    return real


def probe(site: Site, name: str) -> str:
    """Loads that MPI build, and gives the path of its mpi_probe."""
    site.load(MPI_BUILDS[name])
    return MPI_BUILDS[name].mpi_probe()
