"""mpiexec as Hydra, Intel MPI and PALS have it. The unit tests check hosts and CPUs in detail."""

import fnmatch
import re
from pathlib import Path

import pytest

from programs import BUILD, MPI_BUILDS

MPIEXEC = BUILD / "libexec/rankrun/compat/mpiexec"
OPTIONS_PAGE = Path(__file__).parents[2] / "docs/options.md"
HYDRAS = ["mpich4", "mpich5", "mvapich", "impi"]
WHERE = 'echo "$PMI_RANK $(</proc/sys/kernel/hostname)"'


@pytest.mark.release_only
def test_every_option_in_the_launchers_own_help_is_known(head):
    options = set()
    for build in HYDRAS:
        MPI_BUILDS[build].require()
        text = head.run(f"{MPI_BUILDS[build].launcher} -help").out
        listed = re.findall(r"^ +(-[\w/-]+)", text, re.MULTILINE)
        assert len(listed) > 25
        options.update(option for spellings in listed for option in spellings.split("/"))
    tries = "; ".join(f"rankrun --dialect mpiexec {option} 2>&1" for option in sorted(options | {"-no-such"}))
    assert re.findall(r"unknown option '(.*)'", head.run(f"{tries}; true").out) == ["-no-such"]


@pytest.mark.release_only
@pytest.mark.parametrize("build", HYDRAS)
def test_every_variable_that_the_launchers_name_is_accounted_for(build):
    MPI_BUILDS[build].require()
    folder = Path(str(MPI_BUILDS[build].launcher).split()[0]).resolve().parent
    text = (folder / "mpiexec.hydra").read_bytes() + (folder / "hydra_pmi_proxy").read_bytes()
    found = re.findall(rb"\0((?:HYDRA|MPIEXEC|I_MPI)_[A-Z0-9_]+[A-Z0-9])(?=\0)", text)
    names = {name.decode() for name in found}
    assert len(names) > 15
    # Words of output and of values, and what Hydra itself tells its ranks.
    names -= {"HYDRA_USE_LOCALHOST", "HYDRA_USER_PROVIDED_BINDING", "MPIEXEC_CMD_TYPE__SIGNAL"}
    table = OPTIONS_PAGE.read_text().split("## Variables that mpiexec reads")[1]
    known = re.findall(r"`([A-Z0-9_*]+)`", table)
    assert {name for name in names if not any(fnmatch.fnmatch(name, each) for each in known)} == set()


def test_ranks_per_host_with_a_file_that_repeats_hosts(head):
    head.script(WHERE)
    head.write("nodes", "n1\n" * 4 + "n2\n" * 4)
    assert head.run(f"{MPIEXEC} -f nodes -ppn 2 -n 4 ./app").lines == ["0 n1", "1 n1", "2 n2", "3 n2"]
    assert head.run(f"I_MPI_PERHOST=1 {MPIEXEC} -f nodes ./app").lines == ["0 n1", "1 n2"]
    assert head.run(f"{MPIEXEC} -hosts n1:0,n2:2 ./app").lines == ["0 n2", "1 n2"]


def test_extra_arguments_reach_ssh(head):
    result = head.run(f"HYDRA_LAUNCHER_EXTRA_ARGS='-l guest' {MPIEXEC} -hosts n1 -wdir / id -un")
    assert result.lines == ["guest"]


def test_extra_arguments_reach_srun(shared_slurm):
    line = f"env HYDRA_LAUNCHER_EXTRA_ARGS=--no-such-option {MPIEXEC}.hydra true"
    assert shared_slurm.run(f"salloc -Q -N2 {line}", status=125).says("no-such-option")


def test_a_pals_script(head):
    head.script('echo "$PALS_RANKID $PALS_LOCAL_RANKID/$PALS_LOCAL_SIZE $PMI_LOCAL_RANK $PALS_NODEID $A'
                ' $(umask) $(grep Cpus_allowed_list /proc/self/status | cut -f2)"')
    head.write("nodes", "n1\nn2\n")
    result = head.run(f"PBS_NODEFILE=nodes {MPIEXEC} -n 3 --ppn 2 --depth=1 --cpu-bind depth --env A=b "
                      "--no-transfer --umask 027 -l ./app")
    assert result.lines == ["n1 0: 0 0/2 0 0 b 0027 0", "n1 1: 1 1/2 1 0 b 0027 1",
                            "n2 2: 2 0/1 0 1 b 0027 0"]


def test_intels_variables_bind_ranks(local):
    local.script('echo "$PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)"')
    assert local.run(f"I_MPI_PIN_DOMAIN=[0x2,0x1] {MPIEXEC}.hydra -n 2 ./app").lines == ["0 1", "1 0"]


def test_a_variable_that_cannot_be_obeyed_gets_a_warning(local):
    assert local.run("I_MPI_BIND_NUMA=0 rankrun --dialect intel -n 1 true").says("I_MPI_BIND_NUMA is ignored")


@pytest.mark.parametrize("option, size", [("", -1), ("-usize 17", 17)])
def test_the_universe_size(local, option, size):
    local.script('ask() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }\n'
                 'ask init pmi_version=1 pmi_subversion=1; ask get_universe_size\n'
                 'echo "$answer"; ask finalize')
    assert f" size={size} " in local.run(f"rankrun --dialect mpich {option} -n 1 ./app").out


def test_input_for_some_ranks_and_a_program_without_a_count(local):
    local.script('echo "$PMI_RANK $1 $(cat)"')
    result = local.run("echo in | rankrun --dialect mpich -hosts localhost:2 -s 0,2 -n 1 ./app a : ./app b")
    assert result.lines == ["0 a in", "1 b ", "2 b in"]


def test_a_rank_that_inherits_nothing_keeps_to_the_jobs_gpus(local):
    local.script('echo "$A/$CUDA_VISIBLE_DEVICES"')
    assert local.run(f"A=1 CUDA_VISIBLE_DEVICES=2 {MPIEXEC} -genvnone ./app").lines == ["/2"]


@pytest.mark.release_only
def test_a_host_gets_a_rank_for_each_core_as_under_intel_mpi(head):
    MPI_BUILDS["impi"].require()
    head.load(MPI_BUILDS["impi"])
    head.script(WHERE)
    line = "-hosts n1:1,n2:3 -n 5 ./app"
    real = head.run(f"{MPI_BUILDS['impi'].launcher} {line}")
    assert head.run(f"rankrun --dialect intel {line}").lines == real.lines


@pytest.mark.parametrize("launcher, listed", [("mpich", "0 1 2"), ("intel", "0  3")])
def test_intels_envlist_leaves_out_what_genv_sets(local, launcher, listed):
    local.script('echo "$PMI_RANK $A $B"')
    line = "-genv A 1 -genv B 2 -n 1 -envlist B ./app : -n 1 ./app"
    assert local.run(f"B=3 rankrun --dialect {launcher} {line}").lines == [listed, "1 1 2"]
