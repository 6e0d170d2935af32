"""Any number of hosts without root: logins by a mock ssh, which runs its command on this machine."""

import os
import subprocess
from pathlib import Path

from programs import Unavailable

from .this_machine import ThisMachine


class LocalHosts(ThisMachine):
    """This machine as the launch host, and every other name as a host that `ssh` reaches.

    rankrun makes one host of agents that report the same machine, so each login gets a host name of its own,
    in a user and a UTS namespace. Everything else is shared: files, pids and the network.
    """

    ssh = Path(__file__).resolve().with_name("mock-ssh")

    def __init__(self) -> None:
        probe = ["unshare", "--user", "--map-current-user", "--keep-caps", "--uts", "hostname", "n1"]
        if subprocess.run(probe, capture_output=True).returncode:
            raise Unavailable("the mock ssh needs user namespaces, which this machine does not allow")
        super().__init__()
        (self.folder / "hosts").mkdir()  # The mock ssh notes there which host each namespace is.
        limits = 'for kind in c l n s t u v; do echo "ulimit -S$kind $(ulimit -S$kind)"; done'
        (self.folder / "login-limits").write_bytes(subprocess.check_output(["bash", "-c", limits]))

    def _host_of(self, pid: int) -> str:
        note = self.folder / "hosts" / os.readlink(f"/proc/{pid}/ns/uts")
        return note.read_text().strip() if note.exists() else self.launch_host
