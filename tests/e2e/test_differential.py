"""A short run of the differential test (tests/differential), and proof that it can fail."""

import itertools
from dataclasses import replace

import pytest

from differential import LAUNCHERS, Case, Part, Stage, draw, try_case
from differential.trial import reduce_case
from programs import MPI_BUILDS

pytestmark = pytest.mark.release_only

SEED = 1
CASES_PER_LAUNCHER = 6
PLAIN_CASE = Case("mpich5", "mpiexec", (Part("-n 2"), Part("$PWD/app", is_essential=True)))


def test_a_seed_draws_the_same_again_and_a_full_run_has_every_launcher_in_a_job():
    cases = [draw(SEED, number) for number in range(2000)]
    assert {case.launcher for case in cases if case.allocation} == set(LAUNCHERS)
    assert draw(SEED, 7) == cases[7] != draw(SEED + 1, 7)


@pytest.mark.parametrize("launcher", [
    pytest.param(name, marks=[pytest.mark.slurm] if name == "slurm" else []) for name in LAUNCHERS
])
def test_the_first_cases_run_as_under_the_real_launcher(cluster, launcher):
    numbers = (number for number in itertools.count() if draw(SEED, number).launcher == launcher)
    with Stage(cluster) as stage:
        for number in itertools.islice(numbers, CASES_PER_LAUNCHER):
            case = draw(SEED, number)
            assert try_case(stage, case).faults == [], f"tools/differential --only {number}\n{case}"


@pytest.fixture
def stage_with(cluster):
    """Makes a Stage on which a script takes rankrun's place. Its $real is the real launcher."""
    folder = cluster.folder / "impostor"
    folder.mkdir(exist_ok=True)

    def make(script):
        (folder / "mpiexec").write_text(f"#!/bin/bash\nreal={MPI_BUILDS['mpich5'].launcher}\n{script}\n")
        (folder / "mpiexec").chmod(0o755)
        return Stage(cluster, folder)

    return make


@pytest.mark.parametrize("script, aspects", [
    ('$real "$@"', []),
    ("exit 125", ["refusal"]),
    ('$real -hosts n1 "$@"', ["hosts"]),
    ('$real "$@" : -n 1 $PWD/app', ["hosts"]),
    ('$real "$@"; exit 1', ["status"]),
    ('$real -bind-to core "$@"', ["cpus"]),
    ('CUDA_VISIBLE_DEVICES=0 $real "$@"', ["gpus"]),
    ('$real -wdir / "$@"', ["directory"]),
    ('$real "$@" more', ["arguments"]),
    ('env -u B $real "$@"', ["$B"]),
    ('OMP_NUM_THREADS=1 $real "$@"', ["$OMP_NUM_THREADS"]),
    ('$real -n 2 env -u MPI_LOCALRANKID $PWD/app', ["$MPI_LOCALRANKID"]),
    ('$real -l "$@"', ["output"]),
    ('$real "$@" 2>&1', ["output"]),
])
def test_a_launcher_that_does_something_else_is_found(stage_with, script, aspects):
    with stage_with(script) as stage:
        assert [fault.aspect for fault in try_case(stage, PLAIN_CASE).faults] == aspects


@pytest.mark.parametrize("status, summary", [(137, "as documented"), (1, "differ")])
def test_an_allowance_covers_only_what_its_row_says(stage_with, status, summary):
    case = replace(PLAIN_CASE, parts=(*PLAIN_CASE.parts, Part("fail=1:-9")))
    with stage_with(f'$real "$@"; exit {status}') as stage:
        assert try_case(stage, case).summary == summary


def test_a_case_is_reduced_to_the_words_that_matter(stage_with):
    case = replace(PLAIN_CASE, parts=(Part("-genv A 1"), Part("-l"), *PLAIN_CASE.parts))
    with stage_with('$real "${@/#-l/-genvall}"') as stage:
        assert reduce_case(stage, case, try_case(stage, case))[0].line == "mpiexec -l $PWD/app"
