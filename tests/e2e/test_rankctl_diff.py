"""rankctl diff shows what differs for ranks under two launchers."""

import json
import signal

import pytest

from harness.looking import RANKCTL, ask
from programs import CHECKOUT, MPI_BUILDS

SAVED_PROBE = CHECKOUT / "tests/unit/views/saved/probe-1.json"


def differences(site, arguments):
    """For each name, its values under A and B on the lowest rank where they differ."""
    return {entry["name"]: (entry["values"][0]["a"], entry["values"][0]["b"])
            for entry in ask(site, f"diff {arguments}", status=1)["differences"]}


def test_two_runs_of_one_launcher_do_not_differ(site):
    assert "No difference" in site.run(f"{RANKCTL} diff 'rankrun -n 2' 'rankrun -n 2'").out


@pytest.mark.parametrize("options", ["--dialect=mpirun --oversubscribe", "--dialect=mpiexec -bind-to core",
                                     "--rank-vars torch --fast-start"])
def test_no_option_adds_a_variable_that_differs_from_run_to_run(local, options):
    local.run(f"{RANKCTL} diff 'rankrun {options} -n 2' 'rankrun {options} -n 2'")


def test_what_matters_comes_first_with_its_reason(local):
    local.script('ulimit -S -l 16; umask 077; cd /; AAA=1 UCX_TLS=tcp exec "$@"', "other")
    found = differences(local, "env ./other")
    assert list(found) == ["limit memlock", "UCX_TLS", "directory", "umask", "AAA"]
    assert found["umask"] == ("0022", "0077")
    text = local.run(f"{RANKCTL} diff env ./other", 1).out
    assert text.index("Fabrics pin memory") < text.index("Other differences") < text.index("AAA")


@pytest.mark.release_only
def test_srun_against_mpirun(slurm):
    slurm.load(MPI_BUILDS["openmpi4"])
    slurm.environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    found = differences(slurm, "'srun -N2 -n2' 'mpirun.openmpi -H n1,n2 -n 2'")
    assert next(iter(found.items())) == ("wire-up", ("none", "PMIx"))
    assert found["job key"] == ("not supplied", "supplied")
    assert not [name for name in found if name.startswith(("SLURM", "PMIX", "host"))]

    found = differences(slurm, "'srun -N2 -n2 --mpi=pmi2' 'rankrun --hosts n1,n2'")
    assert found["wire-up"] == ("PMI", "PMIx and PMI")
    assert found["topology"] == ("not supplied", "supplied")


def test_a_saved_probe_is_compared_later_and_holds_no_secret(local):
    launcher = "env API_KEY={0} EXPORTS=ALL,DB_PASS={0} rankrun -n 2"
    local.run(f"{RANKCTL} probe '{launcher.format('swordfish')}' --output then.json")
    assert "swordfish" not in local.read("then.json")
    local.run(f"{RANKCTL} diff then.json '{launcher.format('swordfish')}'")
    text = local.run(f"{RANKCTL} diff then.json '{launcher.format('marlin')}'", 1).out
    assert "API_KEY\n" in text
    assert "marlin" not in text


def test_a_new_probe_has_the_facts_of_a_saved_one(local):
    new = json.loads(local.run(f"{RANKCTL} probe env").out)
    assert new["ranks"][0]["facts"].keys() == json.loads(SAVED_PROBE.read_text())["ranks"][0]["facts"].keys()
    local.write("edited.json", "\ufeff" + SAVED_PROBE.read_text().replace("\n", "\r\n"))
    local.run(f"{RANKCTL} diff {SAVED_PROBE} edited.json")


def test_an_error_gives_125_and_its_cause(local):
    local.script("echo no such partition >&2; exit 1", "broken")
    local.write("notes.json", "{}")
    for source, fact in {"nosuch": "neither a command", "./broken": "no such partition",
                         "true": "no rank answered", "gone.json": "no such file",
                         "notes.json": "not written by rankctl probe", "": "two launchers"}.items():
        assert local.run(f"{RANKCTL} diff env {source}", 125).says(fact), source


def test_an_interrupted_diff_lets_the_launcher_clean_up(local):
    local.script("trap 'touch cancelled; exit 1' TERM; touch queued; await false", "queueing")
    diff = local.start(f"{RANKCTL} diff ./queueing env")
    local.run("until test -e queued; do sleep 0.01; done")
    diff.send(signal.SIGINT)
    diff.finish(-signal.SIGINT)
    assert (local.directory / "cancelled").exists()
