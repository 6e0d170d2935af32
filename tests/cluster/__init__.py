"""The test cluster, as tests and benchmarks drive it. See README.md."""

from .control import Cluster
from .local_hosts import LocalHosts
from .processes import Process, wait_until
from .this_machine import ThisMachine

__all__ = ["Cluster", "LocalHosts", "Process", "ThisMachine", "wait_until"]
