"""The README's first screen and the getting-started page are followed as a new user would follow them."""

import re
import shutil

import pytest

from cluster import wait_until
from harness.manual import documented, tutorial
from programs import BUILD, CHECKOUT, MPI_BUILDS, require_command

pytestmark = pytest.mark.release_only

RANKS_OWN_LINE = re.compile(r"(\d: )?(Hello from|The ranks add|Rank \d)")


def steady(output):
    """Without what differs from run to run: pids, and the order of the ranks' own lines."""
    lines = re.sub(r"\(pid \d+\)", "(pid N)", output).splitlines(keepends=True)
    in_order = iter(sorted(filter(RANKS_OWN_LINE.match, lines)))
    return "".join(next(in_order) if RANKS_OWN_LINE.match(line) else line for line in lines)


@pytest.fixture
def checkout(head):
    """A shell in a checkout that has been built."""
    head.load(MPI_BUILDS["openmpi4"])
    require_command("mpicc")
    (head.directory / "examples").symlink_to(CHECKOUT / "examples")
    (head.directory / "build").symlink_to(BUILD)
    return head


class Reader:
    """Types a page's commands, and compares what the terminal shows. A status other than 0 must be
    shown by an `echo $?`. After a command that is marked "# hangs", the reader has a second terminal."""

    def __init__(self, site):
        self.site = site
        self.hung_job = None

    def follow(self, steps):
        for step, following in zip(steps, [*steps[1:], None]):
            shows_status = following is not None and following.text == "echo $?"
            if step.text.startswith("export PATH="):
                self.site.environment["PATH"] = self.site.run(f"{step.text}; printenv PATH").out.strip()
            elif step.text.endswith("# hangs"):
                self.leave_hanging(step)
            elif step.text == "rankctl stacks":  # The ranks may still be on their way.
                wait_until(lambda: step.shows(self.site.run(step.text).out), f"what is shown for {step}")
            elif step.text != "echo $?":
                status = int(following.output) if shows_status else 0
                output = self.site.run(f"exec 2>&1; {step.text}", status).out
                assert step.shows(output, steady), f"{step}\n{output}"

    def leave_hanging(self, step):
        self.hung_job = self.site.start(step.text)
        self.hung_job.wait_for("\n", step.output.count("\n"))
        assert step.shows(self.hung_job.out, steady), self.hung_job.out
        self.site.environment["PATH"] = "/usr/bin:/bin"


def test_the_readmes_first_screen(checkout):
    steps = tutorial("README.md")
    assert len(steps) > 1
    Reader(checkout).follow(steps)


def test_the_getting_started_page(checkout):
    checkout.environment["PATH"] = "/usr/bin:/bin"  # The page must say how to find rankrun.
    reader = Reader(checkout)
    reader.follow(tutorial("getting-started.md"))
    assert reader.hung_job.finish(143).says("rankctl kill")


def test_the_demo_runs_hello(head):
    """Installing and building are left out: `build` already holds the programs."""
    head.load(MPI_BUILDS["openmpi4"])
    shutil.copytree(CHECKOUT / "tools", head.directory / "tools")
    shutil.copytree(CHECKOUT / "examples", head.directory / "examples")
    head.run(f"mkdir build stubs && ln -s '{BUILD}/bin' build && "
             "ln -sf /bin/true tools/install-deps && ln -s /bin/true stubs/cmake")
    demo = documented("tools/demo\n").text
    assert documented("tools/demo ").text.split()[0] == demo.strip()  # the README's
    assert "The ranks add up to 6" in head.run(f"PATH=$PWD/stubs:$PATH {demo}").lines
