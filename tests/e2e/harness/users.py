"""The shell of an ordinary user of the test cluster."""

import shutil
from pathlib import Path

from cluster import Cluster
from programs import RANKRUN

from .site import Site

USER_IDS = {"user1": 61011, "user2": 61012}


class UserSite(Site):
    """rankrun, rankctl and the test programs are on its PATH as copies, since the checkout may be private."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        super().__init__(cluster)
        self.name = name
        self.uid = USER_IDS[name]
        self.home = cluster.folder / "home" / name
        self.environment |= {"HOME": str(self.home), "USER": name, "LOGNAME": name}
        self.install(RANKRUN.with_name("rankctl"))
        shutil.chown(self.directory, self.uid, self.uid)

    def install(self, file: Path | str) -> str:
        """Puts a program on the PATH, and returns its name."""
        self._put_on_path(Path(file), Path(file).name)
        return Path(file).name

    def _put_on_path(self, file: Path, name: str) -> None:
        shutil.copyfile(file, self._bin / name)
        (self._bin / name).chmod(0o755)

    def _shell(self) -> list[str]:
        return ["setpriv", f"--reuid={self.name}", f"--regid={self.name}", "--init-groups", *super()._shell()]

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.home / ".config", ignore_errors=True)
