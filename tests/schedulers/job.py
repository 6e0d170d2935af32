"""The variables and files with which a scheduler would start a batch script."""

from collections.abc import Mapping
from pathlib import Path

SCHEDULERS = ("lsf", "pbspro", "openpbs", "torque", "flux")


class StandInJob:
    """A job that holds `slots`, described in `folder`. Its script runs on the first host."""

    def __init__(self, scheduler: str, slots: Mapping[str, int], folder: Path,
                 submitted: Mapping[str, str]) -> None:
        self._scheduler, self._slots, self._folder = scheduler, slots, folder
        self._commands = Path(__file__).resolve().with_name(scheduler)
        folder.mkdir()
        (folder / "tasks").touch()
        (folder / "slots").write_text("".join(f"{host}\n" * count for host, count in slots.items()))
        (folder / "aux").mkdir()
        (folder / "aux/7.head").write_text((folder / "slots").read_text())
        (folder / "pbs.conf").write_text(f"PBS_SERVER=head\nPBS_HOME={folder}\n")
        (folder / "brokers").write_text("".join(f"{host}\n" for host in slots))
        (folder / "resources").write_text(" ".join(
            f"rank{broker}/core" + (f"[0-{count - 1}],gpu0" if count > 1 else "0")
            for broker, count in enumerate(slots.values())) + "\n")
        common = {**submitted, "STAND_IN_JOB": str(folder), "PATH": f"{self._commands}:/usr/bin:/bin"}
        for host in slots:
            lines = [f"{name}={value}\n" for name, value in (common | self._variables_on(host)).items()]
            (folder / f"{host}.environment").write_text("".join(lines))
        self.first_host = next(iter(slots))
        self.environment = {**common, **self._variables_on(self.first_host),
                            "PATH": f"{self._commands}:{submitted['PATH']}"}

    def _variables_on(self, host: str) -> dict[str, str]:
        index = list(self._slots).index(host)
        slot_file = str(self._folder / "slots")
        if self._scheduler == "flux":
            return {"FLUX_URI": f"local://{self._folder}/{host}"}
        own = {"CUDA_VISIBLE_DEVICES": str(index)}
        if self._scheduler == "lsf":
            counts = "".join(f"{name} {count} " for name, count in self._slots.items())
            return own | {"LSB_JOBID": "7", "LSF_BINDIR": str(self._commands), "LSF_PM_TASKID": str(index),
                          "LSB_MCPU_HOSTS": counts, "LSB_DJOB_HOSTFILE": slot_file,
                          "LSB_DJOB_RANKFILE": slot_file}
        own |= {"PBS_JOBID": "7.head", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_NODENUM": str(index),
                "PBS_NODEFILE": f"{self._folder}/aux/7.head", "PBS_CONF_FILE": f"{self._folder}/pbs.conf"}
        if self._scheduler == "torque":
            own |= {"PBS_VERSION": "TORQUE-6.1.3", "PBS_NP": str(sum(self._slots.values()))}
        return own

    def set_fault(self, host: str, fault: str) -> None:
        """`fault` is one of those in README.md."""
        (self._folder / f"{host}.fault").write_text(fault)

    def tasks(self) -> list[str]:
        """"n2 from n1" for each task that the scheduler has started, sorted."""
        return sorted((self._folder / "tasks").read_text().splitlines())
