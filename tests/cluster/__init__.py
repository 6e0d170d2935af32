"""The test cluster, as tests and benchmarks drive it. See README.md."""

from .control import Cluster
from .processes import Process, wait_until
from .this_machine import ThisMachine

__all__ = ["Cluster", "Process", "ThisMachine", "wait_until"]
