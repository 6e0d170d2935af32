"""Tasks of a plain srun that are scripts, and run MPI programs of their own."""

import pytest

from harness.srun import probe, with_our_srun

ALONE = "rank 0 of 1: sum 0, 1 share memory"
PAIR = [f"rank {rank} of 2: sum 1, 2 share memory" for rank in (0, 1)]
OTHERS = [pytest.param(name, marks=pytest.mark.release_only) for name in ("mpich5", "mvapich", "impi")]
each_mpich = pytest.mark.parametrize("name", ["mpich4", *OTHERS])


@pytest.fixture
def site(shared_slurm):
    return with_our_srun(shared_slurm)


def reports(text):
    return sorted(line for line in text.splitlines() if line.startswith("rank "))


@each_mpich
def test_one_task_runs_programs_in_turn_at_once_and_from_python(site, name):
    program = probe(site, name)
    site.script(f"""
        set -e
        {program}
        /usr/bin/python3 -c 'import subprocess; subprocess.run(["{program}"], check=True)'
        {program} hang >first &
        await grep -qs ready first
        {program} & second=$!
        {program}; wait $second
        kill %1; wait
        {program}
    """)
    result = site.run("srun -n1 ./app")
    assert reports(result.out) == [ALONE] * 5
    assert "rankrun" not in result.err


@each_mpich
def test_a_task_goes_on_after_its_program_aborts(site, name):
    program = probe(site, name)
    site.script(f'{program} abort 0 7; echo "status $?"; {program}')
    lines = site.run("srun -n1 ./app").lines
    assert "status 7" in lines and ALONE in lines


def test_a_job_that_a_task_submits_is_not_that_task(site):
    program = probe(site, "mpich5")
    site.script("sbatch --quiet -o later.out --wrap '{ %s; echo over; } >later 2>&1'" % program)
    site.script("srun -n1 ./app && await grep -qs over later", "submit")
    site.run("./submit")
    assert site.read("later").splitlines() == [ALONE, "over"]


@each_mpich
def test_wrappers_join_one_world_for_each_program_and_are_told(site, name):
    program = probe(site, name)
    site.script(f"""{program} && /usr/bin/python3 -c 'import subprocess; subprocess.run(["{program}"])'""")
    result = site.run("srun -N1 -n2 ./app")
    assert reports(result.out) == sorted(PAIR * 2)
    assert result.says("several MPI programs", "--mpi=none")


@pytest.mark.parametrize("name", OTHERS)
def test_a_second_world_forms_across_nodes(site, name):
    program = probe(site, name)
    site.script(f"{program} && {program}")
    apart = [line.replace("2 share", "1 share") for line in PAIR]
    assert reports(site.run("srun -N2 ./app").out) == sorted(apart * 2)


@pytest.mark.parametrize("name", OTHERS)
def test_a_program_beside_a_rank_of_a_larger_world_runs_alone(site, name):
    program = probe(site, name)
    site.script(f"""
        {program} hang >first$SLURM_PROCID &
        await grep -qs ready first$SLURM_PROCID
        {program} >second$SLURM_PROCID; touch over$SLURM_PROCID
        await test -e over0 -a -e over1; kill %1; wait; exit 5
    """)
    assert site.run("srun -N1 -n2 ./app", 5).says("--mpi=none")
    assert reports(site.read("second0") + site.read("second1")) == [ALONE] * 2


def test_a_program_that_waits_for_a_task_without_one_names_the_remedy(site):
    site.script(f"((SLURM_PROCID == 1)) || {probe(site, 'mpich5')}")
    assert site.run("srun -N1 -n2 ./app", 1).says("rank 1", "--mpi=none")


def test_a_program_after_one_that_has_broken_the_world_names_the_remedy(site):
    program = probe(site, "mpich5")
    site.script(f"{program} exit 1 0; ((SLURM_PROCID == 0)) || {program}; sleep infinity")
    assert site.run("srun -N1 -n2 ./app", 125).says("without finalizing", "--mpi=none")


def test_with_an_mpi_option_pmi_is_on_a_descriptor(site):
    site.script('echo "${PMI_FD:+fd}${PMI_PORT:+port}"')
    assert site.run("salloc -Q -n1 sh -c 'srun ./app; srun --mpi=pmi2 ./app'").out.split() == ["port", "fd"]


@pytest.mark.release_only
def test_a_tasks_port_answers_only_its_user(site):
    site.script("""
        knock='exec 3<>/dev/tcp/${PMI_PORT/:/\\/}; echo cmd=get_appnum >&3; read -r <&3 && echo "$0"'
        /usr/sbin/runuser -u guest -- bash -c "$knock" guest 2>/dev/null
        bash -c "$knock" owner
    """)
    assert site.run("srun -n1 ./app").lines == ["owner"]
