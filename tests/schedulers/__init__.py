"""Stand-ins for the schedulers that Debian does not package. See README.md."""

from .job import SCHEDULERS, StandInJob

__all__ = ["SCHEDULERS", "StandInJob"]
