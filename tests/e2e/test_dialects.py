"""The compat folder. Most tests run one command line under the real launcher and under ours, and compare."""

import pytest

from harness.looking import RANKCTL
from programs import BUILD, MPI_BUILDS, Unavailable

COMPAT = BUILD / "libexec/rankrun/compat"
APP = ('echo "${SLURM_PROCID:-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}} $(</proc/sys/kernel/hostname) $PWD'
       ' A=$A B=$B $OMPI_MCA_btl [$*]"')
CPUS = ('echo "${SLURM_PROCID:-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}}'
        ' $(grep Cpus_allowed_list /proc/self/status)"')
FILES = {
    "slots": "n1 slots=2\nn2 slots=1  # small\nn3 slots=2\n",
    "machines": "n2:2\nn1\nn2\n",
    "apps": "# two programs\n-n 1 ./app one\n-n 2 ./app two 2\n",
    "ranks": "rank 0=n2 slot=1\nrank 1=n1 slot=0:0\nrank 2=n2 slot=0\n",
    "order": "n3\nn1\nn3\nn2\n",
    "rules": "1,3 ./app %t %o\n* ./app rest\n",
}


@pytest.fixture
def shell(head):
    head.script(APP)
    head.script(CPUS, name="cpus")
    for name, text in FILES.items():
        head.write(name, text)
    head.environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return head


def outcome(shell, launcher, line):
    """What the ranks print, and then what they leave in files called out*."""
    script = f"{launcher} {line} && find . -path './out*' -type f -exec grep -H '' {{}} + && rm -rf out*"
    return shell.run(script).lines


def assert_alike(shell, build, name, line):
    MPI_BUILDS[build].require()
    # Open MPI's launchers now and then hang, or fail, when their ranks end quickly.
    for _ in range(4):
        try:
            real = outcome(shell, f"timeout -s KILL 15 {MPI_BUILDS[build].launcher}", line)
            break
        except AssertionError:
            shell.machine.reset()
            shell.run("rm -rf out*")
    else:
        real = outcome(shell, MPI_BUILDS[build].launcher, line)
    assert real
    assert outcome(shell, COMPAT / name, line) == real


@pytest.mark.release_only
@pytest.mark.parametrize("line", [
    "-H n1:2,n2 -x A=1 --mca btl self -wdir /usr $PWD/app x 'y z'",
    "-H n1:2,n2:1 --oversubscribe -np 8 ./app",
    "--hostfile slots --map-by node --bind-to none --tag-output ./app",
    "--hostfile slots -H n3,n2 -N 1 ./app",
    "-n 1 -H n2 -x A=1 ./app a : -n 2 -H n1:2 ./app b",
    "--default-hostfile slots --app apps",
    "-H n1:2,n2:2 -n 3 --rankfile ranks ./cpus",
    "-H n1:2 --map-by slot:PE=1 --bind-to core ./cpus",
    "-H n1:2 --output-filename out:nocopy ./app",
])
def test_mpirun_of_open_mpi_4(shell, line):
    assert_alike(shell, "openmpi4", "mpirun", line)


@pytest.mark.release_only
@pytest.mark.parametrize("line", [
    "--hostfile slots --map-by ppr:1:node --output tag -x A=1 ./app",
    "-H n1:2,n2:2 --bind-to none -n 1 ./app a : -n 2 ./app b",
])
def test_mpirun_of_open_mpi_5(shell, line):
    assert_alike(shell, "openmpi5", "mpirun", line)


@pytest.mark.release_only
@pytest.mark.parametrize("build, line", [
    ("mpich4", "-hosts n1:2,n2 -N 7 -l ./app x 'y z'"),
    ("mpich4", "-hosts n1,n2 -ppn 2 -n 5 -prepend-pattern '%h/%r> ' ./app"),
    ("mpich4", "-f machines -n 6 ./app"),
    ("mpich4", "-hosts n1,n2 -genv A 1 -genv B 1 -n 1 -env B 2 -wdir /usr $PWD/app a : -n 2 ./app b"),
    ("mpich5", "-f machines -configfile apps"),
    ("mpich5", "-hosts n1,n2 -outfile-pattern out.%h.%r ./app"),
    ("mpich5", "-hosts n1:2 -bind-to user:1,0 ./cpus"),
    ("mpich5", "-hosts n1 -n 3 -bind-to core ./cpus"),
    ("impi", "-hosts n1,n2 -perhost 2 -n 3 -genv A=1 ./app"),
    ("impi", "-n 1 -host n2 ./app a : -n 2 -host n1 ./app b"),
])
def test_mpiexec(shell, build, line):
    shell.load(MPI_BUILDS[build])
    assert_alike(shell, build, "mpiexec", line)


def test_only_the_listed_variables_are_passed_on(shell):
    result = shell.run(f"A=1 B=2 {COMPAT}/mpiexec -hosts n1 -genvlist A ./app")
    assert "A=1 B= " in result.out


STEPS = [
    "./app", "-n 7 ./app", "-n4 -N2 -w n2,n3 ./app", "-n 5 -m cyclic ./app", "-n 7 -m plane=2 ./app",
    "-ln11 ./app", "-n 1 -w n2 ./app", "-n 2 -N 2 -x n1 ./app", "-n 2 -N 1 -r 1 ./app",
    "-n 4 -m arbitrary -w ./order ./app", "-n 5 --multi-prog rules more",
    "-n 3 --export=ALL,A=1,B=1 -D /usr $PWD/app", "-n 3 --export=A=1 ./app",
    "-n 3 -o out-%x-%j-%N-%n-%2t ./app", "-n 3 cat < order",
]


@pytest.mark.release_only
def test_srun_under_a_pool(shell, slurm):
    steps = "\n".join(f"srun {step} | sed 's/^/step {number}: /'" for number, step in enumerate(STEPS))
    shell.write("steps", f"set -eo pipefail\nexport B=2\n{steps}\ngrep '' out-*\nrm out-*\n")
    shell.run("salloc -N3 -n12 --ntasks-per-node=4 "
              f"bash -ec 'bash steps >real; PATH={COMPAT}:$PATH {RANKCTL} pool bash steps >ours'")
    real = sorted(shell.read("real").splitlines())
    assert len(real) > 2 * len(STEPS)
    assert sorted(shell.read("ours").splitlines()) == real


def test_a_dry_run_of_srun_needs_an_allocation(local):
    assert local.run(f"{COMPAT}/srun --dry-run -n 1 true", 125).says("allocation")


def test_an_unsupported_option_is_refused_by_name(local):
    result = local.run(f"{COMPAT}/mpirun --xml -n 1 echo ran", 125)
    assert result.says("--xml")
    assert result.out == ""


def test_the_installed_folder_works_after_it_is_moved(local):
    if not (BUILD / "cmake_install.cmake").exists():
        raise Unavailable(f"RANKRUN is not in a CMake build folder ({BUILD})")
    local.run(f"cmake --install '{BUILD}' --component Unspecified --prefix \"$PWD/first\" && mv first second")
    (BUILD / "install_manifest_Unspecified.txt").unlink(missing_ok=True)
    folder = local.directory / "second/libexec/rankrun/compat"
    assert {link.name: link.resolve() for link in folder.iterdir()} == dict.fromkeys(
        ["mpirun", "oshrun", "mpiexec", "mpiexec.hydra", "srun", "sbatch"],
        local.directory / "second/bin/rankrun")
    assert local.run(f"PATH={folder}:$PATH; oshrun -c 2 echo hello").lines == ["hello"] * 2


@pytest.mark.release_only
def test_a_cmake_project_runs_its_tests(head):
    head.load(MPI_BUILDS["mpich4"])
    head.write("CMakeLists.txt", f"""
        cmake_minimum_required(VERSION 3.22)
        project(example C)
        find_package(MPI REQUIRED)
        enable_testing()
        add_test(NAME hello COMMAND ${{MPIEXEC_EXECUTABLE}} ${{MPIEXEC_NUMPROC_FLAG}} 2 ${{MPIEXEC_PREFLAGS}}
                 {MPI_BUILDS["mpich4"].mpi_probe()} ${{MPIEXEC_POSTFLAGS}})
    """)
    result = head.run("cmake -S . -B build -DMPIEXEC_EXECUTABLE=rankrun -DMPI_C_COMPILER=mpicc.mpich && "
                      "ctest --test-dir build --verbose")
    assert "bin/rankrun" in result.out
    assert "rank 1 of 2: sum 1" in result.out
