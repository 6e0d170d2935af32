"""The manual's examples are run as they are printed, and its links lead somewhere."""

import re
import sys

import pytest

from cluster import wait_until
from harness.looking import RANKCTL, stuck_program
from harness.manual import PAGES, anchors_of, examples
from harness.policy import EXAMPLES, site_policy
from programs import CHECKOUT

pytestmark = pytest.mark.release_only

# Blocks that this file does not run, by how they begin, each with what does run or check it.
ELSEWHERE = {
    "#!/bin/bash\n#SBATCH": "tests/e2e/test_slurm.py",
    "#!/bin/bash\n#BSUB": "tests/e2e/test_scheduler_stand_ins.py",
    "#!/bin/bash\n#PBS": "tests/e2e/test_scheduler_stand_ins.py",
    "#!/bin/bash\n#flux:": "tests/e2e/test_scheduler_stand_ins.py",
    "#!/bin/bash\n#$ ": "tests/e2e/test_grid_engine.py",
    "export PATH=PREFIX/libexec": "tests/e2e/test_dialects.py",
    "required /usr/": "tests/e2e/test_policy_slurm.py",
    "rankrun: start-up is still waiting": "tests/e2e/test_diagnosis.py",
    "rankrun: warning: no rank": "tests/e2e/test_diagnosis.py",
    "rankrun: rank 1 on n1: bound": "tests/e2e/test_placement.py",
    '{"probe_version": 1': "tests/unit/views/probe_test.cc",
    "tools/demo": ".ci/run",
    "cmake -S . -B build": "tests/e2e/test_install.py",
    "cpack --config": "tests/e2e/test_install.py",
    "apt install ./rankrun": "tests/e2e/test_install.py",
    "mkdir -p DIR": "tests/e2e/test_install.py",
    "module use": "tests/e2e/test_install.py",
    "spack repo add": "docs/install.md",  # which says that it has not been run
    "rankrun (front end": "docs/architecture.md",  # a picture
}
ALL = examples()
POLICIES = [example for example in ALL if example.language in ("toml", "lua")]
COMMANDS = [example for example in ALL if example.language == "command"]


def test_no_example_is_left_out():
    others = [example.text for example in ALL if example not in POLICIES + COMMANDS]
    assert [text for text in others if not text.startswith(tuple(ELSEWHERE))] == []
    for start, file in ELSEWHERE.items():
        assert any(text.startswith(start) for text in others) and (CHECKOUT / file).exists(), start


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("example", POLICIES, ids=str)
def test_policy(head, example):
    name = f"example.{example.language}"
    head.write(name, example.text)
    assert f"{name}: valid" in head.run(f"{RANKCTL} policy check {name}").out
    assert head.run(f"rankrun --policy {name} -n 2 echo ran").out == "ran\nran\n"


def furnish(site):
    """The files that examples name. Every program leaves a mark, to show that it ran."""
    for name in ("app", "master", "worker", "hybrid"):
        site.script("touch ran", name)
    for name in ("hosts", "hosts.txt"):
        site.write(name, "n1:2\nn2:2\n")
    for name in ("train.py", "pool.py"):
        site.write(name, "open('ran', 'w').close()\n")
    site.write("inputs", "a\nb\nc\n")
    site.write("Makefile", "check:\n\trankrun -n 2 ./app\n")
    site.script("rankrun -n 1 ./app", "sweep.sh")
    site.write("psm2-contexts.toml", (EXAMPLES / "psm2-contexts.toml").read_text())
    (site.directory / "tests").symlink_to(CHECKOUT / "tests")
    (site.directory / "python").symlink_to(sys.executable)
    site.environment["PATH"] = f"{RANKCTL.parent}:{site.environment['PATH']}"


def as_printed(site, output):
    return output.replace(f"{site.directory}/site", "/etc/rankrun").replace(str(site.directory), "/home/me")


def check_stacks(site, example):
    job = site.start(f"rankrun --hosts n1:2,n2:1 {stuck_program(site, 'openmpi4')} 1")
    job.wait_for("ready", 3)
    wait_until(lambda: example.shows(site.run(example.text).out) or example.output is None, "the stacks")
    site.run("rankctl kill")
    job.finish(143)


def check_plan(site, example):
    """For examples that need a larger machine than the tests can ask for."""
    topology = ("HWLOC_XMLFILE=tests/topologies/uneven-nvidia.xml" if "--gpus" in example.text else
                "HWLOC_SYNTHETIC='pack:2 core:16 pu:1'")
    command = example.text.replace(" --dry-run", "").replace("rankrun", f"{topology} rankrun --dry-run", 1)
    assert "local rank 3: CPUs" in site.run(command).out


def check_session(site, example):
    site.environment["UCX_TLS"] = "all"
    site_policy(site, "#\n" * 4 + "[[rule]]\nname = 'big-nodes'\nwhen = { host = 'n[2-3]' }\n"
                      "set = { UCX_TLS = 'rc,sm' }\n")
    site.environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    output = site.run(example.text, int("rankctl diff" in example.text),
                      host="n1" if "--dry-run" in example.text else None).out
    assert example.shows(as_printed(site, output)), output


@pytest.mark.parametrize("example", COMMANDS, ids=str)
def test_command(request, example):
    site = request.getfixturevalue("shared_slurm" if "srun " in example.text else "head")
    furnish(site)
    if example.text == "rankctl stacks":
        check_stacks(site, example)
    elif example.output is not None:
        check_session(site, example)
    elif "--bind core" in example.text or "--gpus-per-rank" in example.text:
        check_plan(site, example)
    elif "--explain" in example.text:
        assert "UCX_TLS" in site.run(example.text).out
    else:
        site.run(example.text)
        assert (site.directory / "ran").exists()
