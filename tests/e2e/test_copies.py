"""--copy, --copy-file and mpirun's --preload options: a job brings its files along."""

import os
import signal

import pytest

from cluster import wait_until
from harness.looking import RANKCTL
from programs import BUILD, MPI_BUILDS

MPIRUN = f"{BUILD}/libexec/rankrun/compat/mpirun --allow-run-as-root"
# Each host has a /tmp of its own.
HOME = "/tmp/mine"
SHOWS_DATA = f"""mkdir -p {HOME}; cd {HOME}; echo 42 >data
printf '#!/bin/sh\\necho $(hostname) $(cat data)\\n' >app; chmod +x app
"""


@pytest.fixture
def unshared(head, cluster):
    """A shell whose commands may make HOME, which no other host then has."""
    yield head
    for host in cluster.hosts:
        cluster.run(host, f"rm -rf {HOME}")


def folders(cluster, host):
    return list(cluster.path(host, "/tmp").glob("rankrun-*"))


def small_disk(cluster, host, options):
    cluster.change(host, f"mkdir /run/disk; mount -t tmpfs -o {options} none /run/disk",
                   "umount /run/disk; rmdir /run/disk")


def test_files_and_folders_arrive_whole_in_a_private_folder(site):
    site.run("""
        mkdir -p in/deep/er in/empty ../outside; head -c 5000003 /dev/urandom >in/big; : >in/none
        for each in {1..40}; do echo $each >in/deep/er/$each; done; echo odd >'in/a "b" $c'
        chmod 751 in/deep/er/7; touch -d 2001-02-03 in/big; echo far >../outside/far; mkfifo in/pipe
        ln -s ../big in/deep/near; ln -s ../../outside/far in/far; echo one >one
    """)
    site.script("""
        cd "$RANKRUN_FILES" && diff -r -x pipe in "$OLDPWD/in" || exit
        echo $(stat -c %a . in/deep/er/7) $(date -r in/big +%F) $(find . -type l) $(cat far in/far) $(ls)
    """)
    result = site.run("rankrun -n 2 --fanout 1 --copy-file ./in/ --copy-file in/big "
                      "--copy-file ../outside/far --copy-file $PWD/one ./app")
    assert result.lines == ["700 751 2001-02-03 ./in/deep/near far far far in one"] * 2


def test_directories_that_their_owner_cannot_change_are_removed_too(user1, cluster):
    user1.script("cd $RANKRUN_FILES && mkdir -p a/b/c && touch a/b/c/d && chmod 0 a/b/c a/b && chmod 555 a .")
    user1.run("rankrun --hosts n1 --copy ./app")
    wait_until(lambda: not folders(cluster, "n1"), "the folder to go")


def test_the_folder_is_the_working_directory_only_where_that_is_missing(unshared, cluster):
    cluster.run("n2", f"mkdir {HOME}")
    result = unshared.run(f"""
        mkdir {HOME}; cd {HOME}; touch app; chmod +x app
        echo 'echo $(hostname) $(pwd -P) $0 | sed "s|$RANKRUN_FILES|FILES|g"' >app
        rankrun --copy --hosts head:1,n1:1,n2:1 ./app
    """)
    assert result.lines == [f"head {HOME} FILES/app", "n1 FILES FILES/app", f"n2 {HOME} FILES/app"]


def test_a_working_directory_that_is_among_the_copies_is_found_there(unshared):
    result = unshared.run(f"mkdir -p {HOME}/inputs/sub; cd {HOME}; echo 42 >inputs/sub/data; "
                          "rankrun --hosts n1 --copy-file inputs --wdir inputs/sub cat data")
    assert result.out == "42\n"


def test_a_host_gets_only_the_libraries_that_it_lacks(unshared, cluster):
    unshared.write("build", f"""
        mkdir -p {HOME}/lib; cd {HOME}/lib; export LD_LIBRARY_PATH=$PWD
        echo 'int inner() {{ return 7; }}' | cc -shared -xc - -o libinner.so
        echo 'int inner(); int outer() {{ return inner(); }}' | cc -shared -xc - -o libouter.so -L. -linner
        echo 'int part() {{ return 0; }}' >part.c; echo "$1 {{ global: part; }};" >versions
        cc -shared part.c -o libpart.so -Wl,--version-script=versions
    """)
    unshared.write("main.c", """
        int outer(), part(), system(const char*);
        int main() {
          system("echo $(hostname) $(ls $RANKRUN_FILES/../lib/* 2>/dev/null)");
          return outer() + part() - 7;
        }
    """)
    unshared.run("sh build NEW", host="n2")
    unshared.run("sh build OLD", host="n3")
    result = unshared.run(f". ./build NEW; cc {unshared.directory}/main.c -o ../app -L. -louter -lpart && "
                          "cd .. && rankrun --copy --fanout 2 --hosts n[1-3]:1 ./app")
    assert result.lines == ["n1 libinner.so libouter.so libpart.so", "n2", "n3 libpart.so"]


@pytest.mark.parametrize("name", ["openmpi4", pytest.param("mpich5", marks=pytest.mark.release_only)])
def test_an_mpi_program_runs_from_its_copy_and_spawns_it_on_another_host(unshared, name):
    unshared.load(MPI_BUILDS[name])
    result = unshared.run(f"mkdir {HOME}; cd {HOME}; cp {MPI_BUILDS[name].dynamic_probe()} probe; "
                          "rankrun --copy --hosts n1:1,n2:1 -n 1 ./probe spawn 1 host=n2 /gone/probe child")
    assert "spawned 1" in result.out and "n2" in result.out


def test_each_program_of_a_job_is_copied(unshared):
    result = unshared.run(f"""
        mkdir -p {HOME}/a {HOME}/b; for each in a b; do echo "echo $each" >{HOME}/$each/app; done
        chmod +x {HOME}/*/app; rankrun --copy --hosts n1:1,n2:1 -n 1 {HOME}/a/app : -n 1 {HOME}/b/app
    """)
    assert result.lines == ["a", "b"]


def test_a_spare_gets_the_files_when_it_takes_over(unshared):
    unshared.run(f"{SHOWS_DATA}echo '[ $(hostname) != n1 ] || exit 3' >>app")
    result = unshared.run(f"cd {HOME}; rankrun --copy --copy-file data --restarts 2 --spares 1 "
                          "--hosts n1:1,n2:1 ./app")
    assert result.lines == ["n1 42", "n1 42", "n2 42"]


def test_each_job_of_a_pool_has_its_own_folder(unshared):
    line = "rankrun -n 2 --copy --copy-file data ./app"
    leftovers = "rankrun -n 2 --wdir / find /tmp -maxdepth 3 -name data"
    result = unshared.run(f"{SHOWS_DATA}{RANKCTL} pool --hosts n1:1,n2:1 -- "
                          f"sh -c '{line}; echo 43 >data; {line}; {leftovers}'")
    assert result.lines == ["n1 42", "n1 43", "n2 42", "n2 43"]


def test_under_slurm(shared_slurm, unshared):
    result = unshared.run(f"{SHOWS_DATA}salloc -Q -w n[1-2] rankrun --copy --copy-file data ./app")
    assert result.lines == ["n1 42", "n2 42"]


def test_a_dry_run_passes_without_the_program_there(unshared):
    assert "n1" in unshared.run(f"{SHOWS_DATA}rankrun --dry-run --copy --hosts n1 ./app").out


# --- mpirun --------------------------------------------------------------------------------------


def test_preload_binary_runs_the_program_in_the_folder(head):
    head.script('[[ $PWD == "$RANKRUN_FILES" ]] && cat data')
    head.write("data", "42\n")
    assert head.run(f"{MPIRUN} -H n1,n2 -s --preload-files data ./app").lines == ["42", "42"]


def test_preload_files_fills_the_working_directory_and_replaces_only_older_versions(unshared, cluster):
    line = f"{MPIRUN} -H head,n1 --preload-files data,{unshared.directory}/far cat data far"
    unshared.write("far", "far\n")
    cluster.run("n1", f"mkdir {HOME}; echo old >{HOME}/data; touch -d 2001-01-01 {HOME}/data")
    assert unshared.run(SHOWS_DATA + line).lines == ["42", "42", "far", "far"]
    cluster.run("n1", f"echo precious >{HOME}/far")
    assert unshared.run(f"cd {HOME}; {line}", 125).says("n1", f"{HOME}/far", "different file")
    assert cluster.run("n1", f"cd {HOME}; ls -A; cat far") == "data\nfar\nprecious\n"


# --- Failing -------------------------------------------------------------------------------------


@pytest.mark.parametrize("options, status, facts", [
    ("--copy-file gone ./app", 125, ["gone", "No such file"]),
    ("--copy-file /dev/null ./app", 125, ["/dev/null", "neither a file nor a folder"]),
    ("--copy ./gone", 127, ["./gone", "not found"]),
    ("--copy ./data", 126, ["./data", "not executable"]),
    ("--copy-file data --copy-file $PWD/sub/data ./app", 125, ["sub/data", "same name"]),
    ("--copy-file sub ./app", 125, ["sub", "cannot copy"]),
])
def test_what_cannot_be_copied_is_refused(local, options, status, facts):
    local.script("echo ran")
    local.run("mkdir sub; touch data sub/data; ln -s $PWD/sub sub/loop")
    result = local.run(f"rankrun {options}", status)
    assert result.says(*facts) and result.out == ""


def test_a_full_disk_fails_the_launch_before_any_rank_starts(head, cluster):
    for host in ("n2", "n3"):
        small_disk(cluster, host, "size=1m")
    result = head.run("truncate -s 3M big; TMPDIR=/run/disk rankrun --copy-file big --fanout 1 "
                      "--hosts n[1-3]:1 echo ran", 125)
    assert result.says("n[2-3]", "/run/disk", "full", "3 MiB") and result.out == ""
    assert not list(cluster.path("n2", "/run/disk").iterdir())


def test_so_does_one_that_fills_during_the_copy(head, cluster):
    small_disk(cluster, "n2", "size=1m")  # Each small file takes a whole page.
    result = head.run("mkdir in; for each in {1..400}; do echo >in/$each; done; truncate -s 100k in/z; "
                      "TMPDIR=/run/disk rankrun --copy-file in --hosts n1:1,n2:1 echo ran", 125)
    assert result.says("n2", "No space left") and result.out == ""
    assert not list(cluster.path("n2", "/run/disk").iterdir())


def test_a_noexec_folder_is_passed_over_and_then_named(head, cluster):
    small_disk(cluster, "n1", "noexec")
    line = "TMPDIR=/run/disk rankrun --copy --hosts n1 printenv RANKRUN_FILES"
    assert head.run(line).out.startswith("/tmp/rankrun-")
    result = head.run("""unshare -m sh -ec '
        mount -t tmpfs none /dev/shm; cp "$0" /dev/shm; cd /
        for each in /var/tmp /tmp; do mount -t tmpfs -o noexec none $each; done
        exec /dev/shm/rankrun --copy true' "$(type -P rankrun)"
    """, 125)
    assert result.says("/tmp and /var/tmp", "noexec", "TMPDIR")


def start_long_copy(head, cluster, options=""):
    """Returns a job whose copy is under way, and stands still because n2's writer is stopped."""
    head.run("truncate -s 2G big")
    job = head.start(f"rankrun --copy-file big --fanout 1 --hosts n[1-3]:1 {options} echo ran")
    wait_until(lambda: any((folder / "files/big").exists() for folder in folders(cluster, "n2")), "the copy")
    (writer,) = [process for process in head.processes("rank-files") if process.host == "n2"]
    os.kill(writer.pid, signal.SIGSTOP)
    return job, writer


def test_a_copy_that_stands_still_names_its_host(head, cluster):
    job, writer = start_long_copy(head, cluster, "--start-timeout 2.5")
    job.wait_for_message("to n2 has stood still")
    os.kill(writer.pid, signal.SIGCONT)
    assert job.finish(125).out == ""


@pytest.mark.parametrize("victim", ["front end", "agent", "writer"])
def test_a_kill_during_the_copy_leaves_nothing(head, cluster, victim):
    job, writer = start_long_copy(head, cluster)
    os.kill({"front end": job.pid, "agent": head.agents()["n2"].pid, "writer": writer.pid}[victim], 9)
    if victim != "writer":
        os.kill(writer.pid, signal.SIGCONT)
    result = job.finish(-9 if victim == "front end" else 125)
    assert result.out == "" and (victim == "front end" or result.says("n2"))


@pytest.mark.parametrize("victim", ["rankrun", "rank-keeper", "rank-files"])
def test_a_kill_during_the_job_leaves_nothing(head, cluster, victim):
    job = head.start("rankrun --copy --hosts n1 sh -c 'echo ready; read line'")
    job.wait_for("ready")
    assert folders(cluster, "n1")
    (process,) = [process for process in head.processes(victim) if process.host == "n1"]
    os.kill(process.pid, signal.SIGKILL)
    if victim == "rank-files":
        job.type("\n")
    job.finish(0 if victim == "rank-files" else 125)


@pytest.mark.release_only
def test_memory_does_not_grow_with_the_files(head):
    def peak(size):
        head.run(f"truncate -s {size} big")
        job = head.start("rankrun --copy-file big --fanout 1 --hosts n1:1,n2:1 signal_reporter")
        job.wait_for("ready", 2)
        most = max(process.peak_megabytes() for process in head.processes() if process.is_launcher)
        job.send(signal.SIGTERM)
        job.finish(143)
        return most

    assert peak("100M") < peak("1") + 16
