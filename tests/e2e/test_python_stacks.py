"""rankctl stacks on Python programs, threads and samples. py-spy is the oracle for Python's frames."""

import json
import signal

import pytest

from cluster import wait_until
from harness.frameworks import installed
from harness.looking import RANKCTL, ask
from programs import MPI_BUILDS, require_command

PYTHON = "/usr/bin/python3"
NESTED = """
    import multiprocessing, os, threading, time

    class Trainer:
        def étape(self, items):
            return sorted(items, key=lambda item:
                          wait())

    def batches():
        yield Trainer().étape([1, 2])

    def wait():
        os.write(1, b"ready\\n")
        time.sleep(1000)

    def helper():
        wait()

    def loader():
        wait()

    multiprocessing.get_context("fork").Process(target=loader, daemon=True).start()
    threading.Thread(target=helper, daemon=True).start()
    for batch in batches():
        pass
"""


def python_frames(nodes):
    """Of a tree that has one branch, outermost first."""
    if not nodes:
        return []
    [node] = nodes
    own = [(node["function"].split(".")[-1], node["file"], node["line"])] if node["python"] else []
    return own + python_frames(node["children"])


def wait_for_stacks(site, options, is_wanted):
    def wanted():
        stacks = ask(site, f"stacks {options}")
        return stacks if is_wanted(stacks) else None

    return wait_until(wanted, "the stacks")


def is_asleep(nodes):
    return [(name, line) for name, _, line in python_frames(nodes)[-1:]] == [("wait", 13)]


def end(job):
    job.send(signal.SIGTERM)
    job.finish(143)


@pytest.mark.frameworks
@pytest.mark.release_only
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_the_frames_are_those_that_py_spy_finds(local, version):
    python = PYTHON if version == "3.11" else installed(f"python{version}")
    local.write("nested.py", NESTED)
    job = local.start(f"rankrun {python} nested.py")
    job.wait_for("ready", 3)
    parts = ("stacks", "threads", "child_processes")
    stacks = wait_for_stacks(local, "--threads", lambda found: all(is_asleep(found[part]) for part in parts))
    pid = ask(local, "status")["ranks"][0]["pid"]
    py_spy = installed("pytorch", "py-spy")
    threads = json.loads(local.run(f"{py_spy} dump --json --full-filenames -p {pid}").out)
    theirs = [[(frame["name"], frame["filename"], frame["line"]) for frame in reversed(thread["frames"])]
              for thread in threads]
    assert sorted([python_frames(stacks["stacks"]), python_frames(stacks["threads"])]) == sorted(theirs)
    end(job)


def test_threads_and_children_are_merged_apart(site):
    site.write("nested.py", NESTED)
    job = site.start(f"rankrun -n 2 {PYTHON} nested.py")
    job.wait_for("ready", 6)
    wait_until(lambda: site.run(f"{RANKCTL} stacks --threads").out.count("wait at nested.py:13") == 3, "them")
    main, threads, children = site.run(f"{RANKCTL} stacks --threads").out.replace(
        "other threads:", "|").replace("child processes:", "|").split("|")
    assert "Trainer.étape at nested.py:5" in main and "_PyEval" not in main
    assert "helper at" in threads and "loader at" in children
    assert "helper" not in site.run(f"{RANKCTL} stacks").out
    assert "_PyEval_EvalFrameDefault" in site.run(f"{RANKCTL} stacks --full").out
    end(job)


@pytest.mark.release_only
def test_python_frames_lead_to_the_mpi_call_and_the_odd_rank_is_named(head):
    head.load(MPI_BUILDS["openmpi4"])
    head.write("solve.py", """
        import time
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            time.sleep(1000)
        MPI.COMM_WORLD.Barrier()
    """)
    job = head.start(f"rankrun --hosts n1:2,n2:1 --fast-start {PYTHON} solve.py")
    wait_until(lambda: head.processes("python3"), "the ranks")
    stacks = wait_for_stacks(head, "", lambda found: found["odd"] == "1" and "MPI_Barrier" in str(found))
    assert [python_frames([branch])[0][2] for branch in stacks["stacks"]] == [5, 4]
    assert head.run(f"{RANKCTL} stacks").out.endswith("odd one out: rank 1 on n1\n")
    end(job)


def test_an_unknown_interpreter_gives_c_frames_and_says_why(local):
    job = local.start("sh -c 'cp /bin/sleep python2.7; exec rankrun ./python2.7 1000'")
    wait_until(lambda: local.processes("python2.7"), "the rank")
    stacks = wait_for_stacks(local, "", lambda found: found["stacks"])
    assert "not a CPython" in stacks["without_python"][0]["reason"]
    end(job)


def test_samples_tell_who_has_not_moved(local):
    local.write("walk.py", "import os, time\nprint('ready')\n"
                           "if os.environ['RANKRUN_RANK'] == '0': time.sleep(1000)\n"
                           + "time.sleep(0.05)\n" * 2000)
    job = local.start(f"rankrun -n 2 {PYTHON} walk.py")
    job.wait_for("ready", 2)
    wait_for_stacks(local, "--ranks 0", lambda found: python_frames(found["stacks"])[-1][2] == 3)
    assert ask(local, "stacks --samples 2")["unmoved"] == "0"
    end(job)


def test_only_the_chosen_ranks_are_stopped(local):
    job = local.start("rankrun -n 2 sleep 1000")
    wait_until(lambda: len(local.processes("sleep")) == 2, "the ranks")
    pids = [rank["pid"] for rank in ask(local, "status")["ranks"]]

    def switches():
        by_pid = {rank.pid: rank.proc_file("status").split("voluntary_ctxt_switches")[1]
                  for rank in local.processes("sleep")}
        return [by_pid[pid] for pid in pids]

    before = switches()
    ask(local, "stacks --ranks 1")
    assert [now == then for now, then in zip(switches(), before)] == [True, False]
    end(job)


def test_fortran_names_are_those_of_the_source(local):
    local.write("wave.f90", """
        module mesh
        contains
          subroutine refine
            call settle
          end subroutine
        end module
        subroutine settle
          call sleep(1000)
        end subroutine
        program wave
          use mesh
          call refine
        end program
    """)
    local.run(f"{require_command('gfortran')} -g wave.f90 -o wave")
    job = local.start("rankrun ./wave")
    wait_until(lambda: local.processes("wave"), "the rank")
    wait_until(lambda: "  wave at wave.f90:12\n  mesh::refine at wave.f90:4\n  settle at wave.f90:8\n"
               in local.run(f"{RANKCTL} stacks").out, "the names")
    end(job)


@pytest.mark.release_only
@pytest.mark.parametrize("start", ["exec", ""], ids=["itself", "behind_a_script"])
def test_a_stopped_rank_is_shown_and_named_once(local, start):
    local.script(f"echo ready; {start} sleep 100$rank; exit")
    job = local.start("rankrun -n 2 ./app")
    job.wait_for("ready", 2)
    [rank] = wait_until(lambda: [each for each in local.processes("sleep") if "1001" in each.arguments], "it")
    assert "running: ranks 0-1" in local.run(f"{RANKCTL} status").out
    rank.send(signal.SIGSTOP)
    job.wait_for_message("--ranks 1\n")
    assert "stopped: rank 1" in local.run(f"{RANKCTL} status").out
    assert ask(local, "stacks")["stopped"] == "1" and rank.is_stopped()
    other = local.start("rankrun -n 1 sh -c 'echo up; exec sleep 100'")  # So the hint must say which job.
    other.wait_for("up")
    local.run(RANKCTL.as_posix() + job.err.split("use: rankctl")[1])
    wait_until(lambda: not rank.is_stopped(), "the rank to go on")
    for each in job, other:
        each.send(signal.SIGTERM)
    other.finish(143)
    assert job.finish(143).err.count("rank 1 is stopped") == 1
