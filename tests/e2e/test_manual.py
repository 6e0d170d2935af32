"""The manual's examples run as they are printed, its links lead somewhere, and it agrees with the code."""

import ast
import json
import re
import sys
from pathlib import Path

import pytest

from cluster import wait_until
from harness.looking import RANKCTL, stuck_program
from harness.manual import PAGES, TUTORIALS, anchors_of, documented, examples
from harness.policy import EXAMPLES, site_policy
from harness.scenes import SCENES
from programs import BUILD, CHECKOUT, Unavailable

pytestmark = pytest.mark.release_only

ON_STAND_INS = ("test_scheduler_stand_ins.py::"
                "test_the_documented_script_starts_its_agents_through_the_scheduler")
# Blocks that need a setting of their own. Each is known by some of its words. The named function must fetch
# it from the manual by those words, so that it runs or compares the manual's text and not a copy.
ELSEWHERE = {
    "#SBATCH --time": "test_slurm.py::test_the_documented_script_runs",
    "./app --resume": "test_restarts.py::test_a_job_outlives_a_node_that_slurm_sets_down",
    "torch python train.py": "test_pytorch.py::test_lightning_runs_from_the_documented_script",
    "--fault-tolerant ./solver": "test_fault_tolerance.py::test_the_documented_script_outlives_a_node",
    "--node-index $I": "test_join.py::test_the_documented_line_gives_every_host_the_jobs_status",
    "def load_batch": "harness/scenes.py::hung_python_job",
    "# jobs.txt": "test_sweep.py::test_the_documented_sweep_runs",
    "--dependency=afterany": "test_sweep.py::test_the_documented_script_is_submitted_again_until_it_is_done",
    "#BSUB": ON_STAND_INS,
    "#PBS": ON_STAND_INS,
    "#flux:": ON_STAND_INS,
    "#$": "test_grid_engine.py::test_the_documented_script_runs",
    "spank_rankrun.so site=": "test_policy_slurm.py::plugged",
    "is still waiting": "test_diagnosis.py::test_a_stalled_start_names_the_missing_ranks_and_goes_on",
    "separate one-rank jobs": "test_diagnosis.py::test_separate_one_rank_jobs_are_pointed_out",
    "ch-run --join IMAGE": "test_containers.py::test_charliecloud_ranks_form_one_world",
    "--sharens IMAGE": "test_containers.py::test_apptainer_ranks_form_one_world",
    "its own user namespace": "test_containers.py::test_mpich_without_join_is_told_why_it_failed",
    "kind: MPIJob": "test_mpi_operator.py::test_the_documented_job_runs_on_the_workers",
    "cpack --config": "test_install.py::pack",
    "apt install": "test_install.py::test_the_debs_are_complete_and_take_no_other_packages_names",
    "tar -xf": "test_install.py::test_the_tarball_works_anywhere_through_its_module_files",
    "module use": "test_install.py::test_the_tarball_works_anywhere_through_its_module_files",
    "tools/demo ": "test_getting_started.py::test_the_demo_runs_hello",
    "tools/demo\n": "test_getting_started.py::test_the_demo_runs_hello",
    "libexec/rankrun/compat": "test_manual.py::test_the_compat_folder_goes_on_the_path",
    "with no --mpi": "test_srun_additions.py::test_the_documented_line_runs",
    "probe_version": "test_manual.py::test_the_probe_that_is_shown_can_be_read",
    "bound to CPUs": "test_manual.py::test_a_binding_is_reported_as_shown",
    "exited before init": "test_manual.py::test_a_rank_that_is_awaited_is_named_as_shown",
    "while read x": "test_manual.py::test_a_loop_runs_a_job_for_each_line",
    "left behind by ranks": "test_manual.py::test_a_leftover_is_named_as_shown",
}
NOT_RUN = ["spack repo add", "cmake -S . -B build"]  # as docs/tested.md says

ALL = examples()
POLICIES = [example for example in ALL if example.language in ("toml", "lua")]
PICTURES = [example for example in ALL if example.language == "mermaid"]
STEPS = [example for example in ALL if example.page in TUTORIALS and example.output is not None]
COMMANDS = [example for example in ALL if example.language == "command" and example not in STEPS]


def test_no_example_is_left_out():
    known = POLICIES + PICTURES + STEPS + COMMANDS + [documented(words) for words in [*ELSEWHERE, *NOT_RUN]]
    assert [str(example) for example in ALL if example not in known] == []


@pytest.mark.parametrize("words, place", ELSEWHERE.items())
def test_an_example_that_is_run_elsewhere_is_taken_from_the_manual(words, place):
    file, name = place.split("::")
    module = ast.parse((Path(__file__).parent / file).read_text())
    (function,) = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == name]
    nodes = list(ast.walk(function))
    assert words in [node.value for node in nodes if isinstance(node, ast.Constant)]
    assert {"documented", "documented_script"} & {node.id for node in nodes if isinstance(node, ast.Name)}


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CONTRIBUTING.md", CHECKOUT / "CHANGELOG.md"],
                         ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_options_page_is_current():
    if not (BUILD / "options.md").exists():
        raise Unavailable(f"{BUILD} was built without RANKRUN_MANUAL")
    assert (CHECKOUT / "docs/options.md").read_text() == (BUILD / "options.md").read_text(), (
        f"run: cmake --build {BUILD} -t update_options_page")


def test_the_readmes_chart_has_the_figures_of_the_performance_page():
    charted = re.findall(r">([\d.]+) of ([^<(]+) \(([\d.,]+) ms\)<",
                         (CHECKOUT / "docs/speed.svg").read_text())
    rows = re.findall(r"` \| ([\d.,]+) \| ([^|:]+): [\d.,]+ \| \**([\d.]+) ",
                      (CHECKOUT / "docs/performance.md").read_text())
    assert "(docs/speed.svg)" in PAGES[0].read_text()
    assert charted and set(charted) <= {row[::-1] for row in rows}


def test_the_picture_of_the_supervisor_has_its_phases():
    source = re.search(r"enum class Phase[^{]*{([^}]*)", (CHECKOUT / "src/job/supervisor.h").read_text())
    arrows = re.findall(r"(\w+) --> (\w+)", documented("stateDiagram").text)
    assert {phase for arrow in arrows for phase in arrow} == set(re.findall(r"\bk([A-Z]\w+)", source[1]))


def test_the_picture_of_a_launch_has_only_messages_that_exist():
    labels = re.findall(r">>\w+: (.*)", documented("sequenceDiagram").text)
    drawn = {name for label in labels for name in re.findall(r"\b[A-Z][a-z]\w+", label)}
    assert drawn and drawn <= set(re.findall(r"struct (\w+)", (CHECKOUT / "src/wire/messages.h").read_text()))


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
    site.write("jobs.txt", "-n 2 ./app\n")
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
    (shown,) = [other for other in COMMANDS if other.text == example.text and other.output]
    job = site.start(f"rankrun --hosts n1:2,n2:1 {stuck_program(site, 'openmpi4')} 1")
    job.wait_for("ready", 3)
    wait_until(lambda: shown.shows(site.run(example.text).out), "the stacks")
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


def marked_if_it_uses_slurm(example):
    return pytest.param(example, marks=pytest.mark.slurm) if "srun " in example.text else example


@pytest.mark.parametrize("example", map(marked_if_it_uses_slurm, COMMANDS), ids=str)
def test_command(request, example):
    site = request.getfixturevalue("shared_slurm" if request.node.get_closest_marker("slurm") else "head")
    furnish(site)
    if example.text == "rankctl stacks":
        check_stacks(site, example)
    elif scene := SCENES.get(example.text):
        scene(site, example)
    elif example.output is not None:
        check_session(site, example)
    elif "--bind core" in example.text or "--gpus-per-rank" in example.text:
        check_plan(site, example)
    elif "--explain" in example.text:
        output = site.run(f"UCX_TLS=dc {example.text}").out
        assert output.startswith("UCX_TLS=dc ") and "the caller: has -> dc\n" in output
        assert not (site.directory / "ran").exists()
    else:
        site.run(example.text)
        assert (site.directory / "ran").exists()


def test_the_compat_folder_goes_on_the_path(local):
    export = documented("libexec/rankrun/compat").text.replace("PREFIX", str(BUILD))
    assert local.run(f"{export}mpirun -n 2 printenv RANKRUN_SIZE").lines == ["2", "2"]


def test_the_probe_that_is_shown_can_be_read(local):
    probe = json.loads(documented("probe_version").text.replace(", ...", ""))
    local.write("a.json", json.dumps(probe))
    probe["ranks"][0]["variables"]["PATH"] = "/opt/other"
    local.write("b.json", json.dumps(probe))
    assert "/opt/other" in local.run(f"{RANKCTL} diff a.json b.json", 1).out


def test_a_binding_is_reported_as_shown(head):
    result = head.run("rankrun --hosts n1:2 --oversubscribe --bind core --membind local --report-bindings "
                      "--only 1 true")
    assert documented("bound to CPUs").shows(
        result.err, lambda text: re.sub(r"(CPUs|nodes) [\d,-]+", r"\1 N", text)), result.err


def test_a_loop_runs_a_job_for_each_line(local):
    local.script('echo "job $1"')
    local.write("list", "a\nb\nc\n")
    assert local.run(documented("while read x").text).out == "job a\njob b\njob c\n"


def test_a_leftover_is_named_as_shown(head):
    head.script("sleep infinity </dev/null & await grep -qx sleep /proc/$!/comm")
    result = head.run("rankrun --hosts n1 --grace 0.1 ./app")
    assert documented("left behind by ranks").shows(result.err), result.err


def test_a_rank_that_is_awaited_is_named_as_shown(head):
    result = head.run("rankrun --hosts n1:1,n2:1 -n 1 pmi1_client : -n 1 true", 1)
    shown = documented("exited before init")
    assert shown.shows(result.err, lambda text: re.sub(r"pid \d+", "pid", text)), result.err
