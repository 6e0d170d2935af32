"""A batch job that a test has submitted, followed through its output file."""

from cluster import wait_until

from .job import SLOW_START
from .manual import documented
from .site import Site


def documented_script(directive: str) -> str:
    """The batch script in docs/schedulers.md whose lines of options begin with `directive`."""
    return documented(f"\n{directive} ").text


class BatchJob:
    """`submit` is a command that lacks only the script, prints the job's id, and writes to NAME.out."""

    def __init__(self, site: Site, submit: str, script: str, name: str = "job") -> None:
        self._site = site
        self._output = site.directory / f"{name}.out"
        if script.startswith("#!"):  # The manual's, whose options must come before any command.
            site.write(name, script, mode=0o755)
        else:
            site.script(script, name)
        self.id = site.run(f"{submit} {name}").out.strip()

    @property
    def out(self) -> str:
        return SLOW_START.sub("", self._output.read_text()) if self._output.exists() else ""

    def lines_with(self, text: str) -> list[str]:
        return sorted(line for line in self.out.splitlines() if text in line)

    def wait_for(self, text: str, times: int = 1) -> None:
        try:
            wait_until(lambda: self.out.count(text) >= times, f"{times} of {text!r}")
        except TimeoutError as error:
            raise AssertionError(f"{error} in:\n{self.out}") from None


class SlurmJob(BatchJob):
    def __init__(self, site: Site, options: str, script: str, name: str = "job") -> None:
        super().__init__(site, f"sbatch --parsable -o {name}.out {options}", script, name)

    def finish(self, state: str = "COMPLETED") -> "SlurmJob":
        """Waits for the end, and checks how Slurm has recorded it."""
        def final_states() -> set[str]:
            states = set(self._site.run(f"squeue -h -t all -j {self.id} -o %T").out.split())
            return set() if states & {"PENDING", "RUNNING", "COMPLETING"} else states

        assert wait_until(final_states, "the end of the batch job") == {state}, self.out
        return self
