"""What the end-to-end tests are written with. Start at `Site`."""

from .job import Job, Result, mentions
from .site import Site

__all__ = ["Job", "Result", "Site", "mentions"]
