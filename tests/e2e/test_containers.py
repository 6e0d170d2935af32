"""Ranks in real Charliecloud and Apptainer containers, started by an ordinary user."""

import shutil

import pytest

from harness.frameworks import installed
from harness.manual import documented
from programs import DEPS, MPI_BUILDS, require_command
from programs.compiler import compile_program

FOLDERS = ("/usr", "/etc", str(DEPS))
FROM_MEMORY = "cuts it off from the memory of the other ranks"
FROM_WIRE_UP = "cuts it off from rankrun's wire-up"
BOTH_FAMILIES = ["openmpi4", "mpich5"]


def make_image(site, build, program="mpi_probe"):
    """A folder whose only file of its own is /app. It borrows the host's libraries, by bind mounts."""
    site.load(MPI_BUILDS[build])
    image = site.directory / "image"
    for folder in (*FOLDERS, "/dev", "/proc", "/sys", "/tmp", "/var/tmp", "/home"):
        (image / folder[1:]).mkdir(parents=True, exist_ok=True)
    for link in ("bin", "lib", "lib64"):
        (image / link).symlink_to(f"usr/{link}")
    for file in ("passwd", "group", "hosts", "resolv.conf", "localtime"):
        (image / "etc" / file).touch()
    shutil.copy(compile_program(program, build, MPI_BUILDS[build].compiler), image / "app")
    return image


def charliecloud(site, build, program="mpi_probe"):
    """The words that stand for IMAGE."""
    require_command("ch-run")
    return f"{' '.join(f'-b {folder}' for folder in FOLDERS)} {make_image(site, build, program)}"


def apptainer(site, build, program="mpi_probe"):
    site.environment["PATH"] += f":{installed('apptainer', 'apptainer').parent}"
    return f"-B {','.join(FOLDERS)} {make_image(site, build, program)}"


def clear_what_libraries_leave(cluster):
    """Those that run alone, or whose files rankrun cannot see, must clean up themselves, and do not."""
    cluster.run("head", "rm -rf /tmp/ompi.* /dev/shm/sm_segment.*")


def check_one_world(site, line):
    result = site.run(line.replace("-n 4", "-n 4 --hosts n1:2,n2:2", 1))
    assert result.lines == [f"rank {rank} of 4: sum 6, 2 share memory" for rank in range(4)]
    assert result.err == ""


# --- Charliecloud --------------------------------------------------------------------------------


@pytest.mark.parametrize("build", ["openmpi4", "openmpi5", "mpich5"])
def test_charliecloud_ranks_form_one_world(user1, build):
    image = charliecloud(user1, build)
    check_one_world(user1, documented("ch-run --join IMAGE").text.replace("IMAGE", image))


@pytest.mark.parametrize("build", ["openmpi4", "mpich4", "mpich5"])
def test_joined_ranks_read_each_others_memory(user1, build):
    result = user1.run(f"rankrun -n 2 ch-run --join {charliecloud(user1, build, 'traffic_probe')} -- /app")
    assert (result.out, result.err) == ("received 4 MiB\n", "")


def test_mpich_without_join_is_told_why_it_failed(user1):
    """Only rank 1 fails, so the others are there to be looked at. The script hides the runtime's name."""
    user1.script(f"ch-run {charliecloud(user1, 'mpich5', 'traffic_probe')} -- /app; exit")
    advice = documented("its own user namespace").text.split("...\n")[1]
    assert advice in user1.run("rankrun -n 3 ./app", 15).err


def test_ranks_that_all_fail_at_once_without_join_are_told_too(user1):
    result = user1.run(f"rankrun -n 2 ch-run {charliecloud(user1, 'mpich4')} -- /app", 15)
    assert result.says(FROM_MEMORY, "ch-run --join")


def test_a_programs_own_failure_is_not_put_down_to_its_container(user1):
    result = user1.run(f"rankrun -n 2 ch-run {charliecloud(user1, 'mpich5')} -- /app abort 1 7", 7)
    assert result.says("rank 1", "aborted") and "container" not in result.err


def test_the_same_words_outside_a_container_get_no_such_advice(user1):
    user1.script("""
        ((rank == 1)) || { touch up.$rank; exec sleep infinity; }
        await test -e up.0 -a -e up.2; echo 'process_vm_readv failed (errno 1)' >&2; exit 1""")
    result = user1.run("rankrun -n 3 ./app", 1)
    assert result.says("rank 1") and "container" not in result.err


def test_ranks_that_hang_for_lack_of_a_common_dev_shm_are_told_so(user1):
    image = charliecloud(user1, "mpich5")
    user1.script(f"mkdir shm$rank; exec ch-run -b $PWD/shm$rank:/dev/shm {image} -- /app")
    job = user1.start("rankrun -n 2 ./app")
    user1.run("until rankctl status | grep -q 'its own /dev/shm'; do :; done")
    assert "isolated: each of ranks 0-1 on head" in user1.run("rankctl status").out
    user1.run("rankctl kill")
    job.finish(143)


@pytest.mark.parametrize("wrapper, options", [("unshare --map-current-user --net", ""), ("", "--uid 0")])
def test_open_mpi_that_cannot_reach_pmix_is_told_why(cluster, user1, wrapper, options):
    image = charliecloud(user1, "openmpi4")
    result = user1.run(f"rankrun -n 2 {wrapper} ch-run {options} {image} -- /app", 1)
    assert result.says(FROM_WIRE_UP, "the host's network", "your own user id")
    clear_what_libraries_leave(cluster)


@pytest.mark.parametrize("build", ["mpich4", "mpich5"])
def test_mpich_without_its_descriptor_is_told_why(user1, build):
    user1.script(f"exec ch-run --join {charliecloud(user1, build)} -- /app {{PMI_FD}}>&-")
    result = user1.run("! rankrun -n 2 ./app")
    assert result.says(FROM_WIRE_UP, "PMI_FD")


def test_a_container_that_hides_the_variables_is_named_in_the_warning(cluster, user1):
    image = charliecloud(user1, "openmpi4")
    result = user1.run(f"rankrun -n 2 ch-run --join --unset-env='PMI*' --unset-env='OMPI*' {image} -- /app")
    assert result.says("2 separate one-rank jobs", FROM_WIRE_UP, "PMIX_NAMESPACE", "--unset-env")
    clear_what_libraries_leave(cluster)


# --- Apptainer -----------------------------------------------------------------------------------


@pytest.mark.frameworks
@pytest.mark.parametrize("build", BOTH_FAMILIES)
def test_apptainer_ranks_form_one_world(user1, build):
    check_one_world(user1, documented("--sharens IMAGE").text.replace("IMAGE", apptainer(user1, build)))


@pytest.mark.frameworks
def test_mpich_needs_sharens_and_is_told_so(user1):
    image = apptainer(user1, "mpich5", "traffic_probe")
    assert user1.run(f"rankrun -n 2 apptainer exec --sharens {image} /app").out == "received 4 MiB\n"
    result = user1.run(f"rankrun -n 3 apptainer exec {image} /app", 15)
    assert result.says(FROM_MEMORY, "its own user namespace", "--sharens")


@pytest.mark.frameworks
def test_cleanenv_is_named_in_the_warning(user1):
    result = user1.run(f"rankrun -n 2 apptainer exec --cleanenv {apptainer(user1, 'mpich5')} /app")
    assert result.says("2 separate one-rank jobs", FROM_WIRE_UP, "PMI_FD", "--cleanenv")
