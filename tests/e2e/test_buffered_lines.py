"""A whole line that a rank has printed arrives, though the rank never flushes it and dies."""

import signal

import pytest

from programs import MPI_BUILDS, require_command
from programs.compiler import compile_program

every_build = pytest.mark.parametrize("build", MPI_BUILDS.values(), ids=MPI_BUILDS)
wrappers = pytest.mark.parametrize("wrapper", ["", "./wrap"], ids=["direct", "wrapped"])
ALL_LINES = ["before init"] * 2 + [f"rank {rank} {what}" for rank in range(2)
                                   for what in ("has started", "knows why")]
SOURCES = {
    "fortran": ("mpifort.openmpi", "app.f90", """
        use mpi
        call MPI_Init(i)
        print '(a)', 'the reason'
        call MPI_Abort(MPI_COMM_WORLD, 7, i)
        end
    """),
    "c++": ("mpicxx.openmpi", "app.cc", """
        #include <mpi.h>
        #include <iostream>
        int main() { MPI_Init(0, 0); std::cout << "the reason\\n"; MPI_Abort(MPI_COMM_WORLD, 7); }
    """),
}


def load_probe(site, build):
    site.load(build)
    site.script('"$@"; exit', "wrap")
    return compile_program("buffered_probe", build.name, build.compiler)


def own_lines(text):
    return sorted(line for line in text.splitlines() if line.startswith(("rank ", "before ")))


@every_build
@wrappers
def test_after_an_abort(head, build, wrapper):
    head.run(f"rankrun -n 2 {wrapper} {load_probe(head, build)} abort >log", 7)
    assert own_lines(head.read("log")) == ALL_LINES


@pytest.mark.parametrize("name", ["openmpi4", "openmpi5", "mpich5"])
@wrappers
def test_after_every_rank_has_crashed_and_no_segment_is_left(head, name, wrapper):
    head.run(f"rankrun -n 2 {wrapper} {load_probe(head, MPI_BUILDS[name])} crash >log", 139)
    assert own_lines(head.read("log")) == ALL_LINES


@wrappers
def test_after_a_signal(site, wrapper):
    job = site.start(f"rankrun -n 2 {wrapper} {load_probe(site, MPI_BUILDS['openmpi4'])} hang")
    job.wait_for_message("ready\nready\n")
    job.send(signal.SIGTERM)
    assert own_lines(job.finish(143).out) == ALL_LINES


def test_through_a_filter_of_the_wrapper(head):
    probe = load_probe(head, MPI_BUILDS["openmpi4"])
    head.run(f"rankrun -n 2 sh -c '{probe} abort | sort >log.$RANKRUN_RANK'", 7)
    assert own_lines(head.read("log.0") + head.read("log.1")) == ALL_LINES


@wrappers
def test_a_user_can_ask_open_mpi_for_full_buffering(head, wrapper):
    probe = load_probe(head, MPI_BUILDS["openmpi4"])
    result = head.run(f"OMPI_MCA_ompi_stream_buffering=2 rankrun -n 2 {wrapper} {probe} abort", 7)
    assert own_lines(result.out) == []


@pytest.mark.parametrize("language", SOURCES)
def test_other_languages(head, language):
    compiler, name, text = SOURCES[language]
    head.load(MPI_BUILDS["openmpi4"])
    head.write(name, text)
    head.run(f"{require_command(compiler)} {name} -o app")
    for command in ("./app", "sh -c './app; exit'"):
        assert head.run(f"rankrun -n 1 {command}", 7).out == "the reason\n"
    head.run("rankrun -n 1 sh -c './app >log'", 7)
    assert head.read("log") == "the reason\n"


@pytest.mark.parametrize("options", ["", "--rank-vars torch"])
def test_python_after_a_crash_and_with_no_terminal(site, options):
    site.write("app.py", "import os, sys\nprint(sys.stdout.isatty())\nos.kill(os.getpid(), 9)\n")
    assert site.run(f"rankrun -n 1 {options} python3 app.py", 137).out == "False\n"


def test_a_compiled_rank_of_a_torch_job(site):
    job = site.start("rankrun -n 1 --rank-vars torch sh -c 'unflushed_printf; exit'")
    job.wait_for("not flushed")
    job.send(signal.SIGTERM)
    job.finish(143)


def test_a_plain_program_sees_no_terminal(site):
    site.run("rankrun -n 2 sh -c '! test -t 1 && ! test -t 2'")


def test_in_a_file_of_the_wrapper(head):
    probe = load_probe(head, MPI_BUILDS["openmpi4"])
    head.run(f"rankrun -n 2 sh -c '{probe} abort >log.$RANKRUN_RANK'", 7)
    assert own_lines(head.read("log.0") + head.read("log.1")) == ALL_LINES


def test_a_wrapper_of_a_python_rank_sees_no_terminal(local):
    local.script("! test -t 1 && python3 -c pass")
    local.run("rankrun -n 1 --rank-vars torch ./app && rankrun -n 1 --rank-vars torch bash app")


def test_a_terminal_of_rankruns_cannot_keep_a_reader_waiting(local):
    local.run("rankrun -n 1 --line-buffered sh -c '! head -c 1 <&1'")
