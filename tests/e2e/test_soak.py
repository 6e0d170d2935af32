"""A short run of the soak (tests/soak), and proof that each of its counters can fire."""

import signal

import pytest

from programs import RANKRUN
from soak import Lane, RestartPlan, Scenario, SweepPlan, draw, restart_plan, run_launch, sweep_plan
from soak.oracle import Evidence, judge
from soak.scenario import BYSTANDERS, FAULTS, OUTPUTS, SETTINGS, TEMPORARY, WRITERS
from soak.sweep_plan import ALWAYS, SweepJob, SweepStrike

pytestmark = pytest.mark.release_only

SEED, LAUNCHES = 1, 40


def test_a_seeded_run_finds_nothing(cluster, shared_slurm):
    lane = Lane(cluster)
    try:
        for number in range(LAUNCHES):
            outcome = run_launch(lane, draw(SEED, number))
            assert not outcome.findings, f"tools/soak --seed {SEED} --only {number}\n{outcome.account}"
    finally:
        leftovers = lane.close()
    assert not leftovers


def test_a_full_run_draws_every_kind_and_a_seed_draws_the_same_again():
    scenarios = [draw(SEED, number) for number in range(5000)]
    assert {kind for scenario in scenarios for kind in scenario.kinds().values()} >= {
        *SETTINGS, *FAULTS, *OUTPUTS, *TEMPORARY, *WRITERS, *BYSTANDERS, *restart_plan.FAULTS,
        *sweep_plan.FAULTS}
    assert {scenario.client for scenario in scenarios if "keep-going" in scenario.traits} == {
        "plain", "pmi1", "pmi2", "pmix"}
    assert draw(SEED, 7) == scenarios[7] != draw(SEED + 1, 7)


@pytest.mark.parametrize("wrapper, scenario, counter", [
    ("launch; exec sleep infinity", Scenario(), "hangs"),
    ("launch; sleep infinity &", Scenario(), "hangs"),
    ("launch; exit 0", Scenario(fault="exit", code=3), "wrong statuses"),
    ("launch 2> >(grep -av ^rankrun: >&2)", Scenario(fault="exit", code=3), "wrong statuses"),
    ("launch; exit 0", Scenario(fault="kill-rank", code=signal.SIGKILL), "wrong statuses"),
    ("launch | head -c -2", Scenario(), "lost bytes"),
    ("launch | sed 3d", Scenario(), "lost bytes"),
    ("launch | tr -d '\\n'", Scenario(), "lost bytes"),
    ("launch; setsid sleep infinity &>/dev/null &", Scenario(), "leftovers"),
    ("launch; touch /dev/shm/segment", Scenario(), "leftovers"),
    ("launch; truncate --size=-1 out.0.gz", Scenario(writer="gzip-filter"), "lost in filters"),
    ("launch >/dev/null", Scenario(client="python", writer="printf", fault="crash"), "lost in buffers"),
    ("launch; ssh -qO exit n1", Scenario(setting="ssh-flat", rank_hosts=("n1",), bystander="earlier-login"),
     "broken ssh sharers"),
    ("launch; rm -f /dev/shm/mvp_*", Scenario(bystander="shm-files", traits=("gated",)), "harmed bystanders"),
    ("launch; rm -r /tmp/rankrun*", Scenario(bystander="earlier-job"), "harmed bystanders"),
    ('arguments=(--keep-strays "$@"); launch', RestartPlan(traits=("stray",)), "overlapping attempts"),
    ('arguments=("${@/n1,n2/n2,n1}"); launch', RestartPlan("ssh-flat", spares=1), "wrong attempts"),
])
def test_a_faulty_launcher_is_counted(cluster, head, wrapper, scenario, counter):
    head.script(f'arguments=("$@"); launch() {{ {RANKRUN} "${{arguments[@]}}"; }}; {wrapper}')
    patience = {"hangs": {"seconds_to_end": 0.3}, "leftovers": {"seconds_to_clean": 0.1}}.get(counter, {})
    outcome = run_launch(Lane(cluster, head.directory / "app", **patience), scenario)
    assert {finding.counter for finding in outcome.findings} == {counter}, outcome


def test_a_sweep_that_is_cut_short_in_each_way_is_finished_with_nothing_found(cluster):
    jobs = tuple(SweepJob(f"j{number}", 1 + number % 2, (0, 0, 1, 0, ALWAYS)[number % 5], 0.02)
                 for number in range(40))
    strikes = tuple(SweepStrike(fault, starts=6) for fault in sweep_plan.FAULTS if fault != "sweep-cut")
    outcome = run_launch(Lane(cluster), SweepPlan("ssh-flat", jobs, 1, strikes, ("meek", "shuffled")))
    assert not outcome.findings, outcome.account
    assert any(f"# {strike.fault}," in outcome.account for strike in strikes), outcome.account


@pytest.mark.parametrize("wrapper, counters", [
    ("sweep; sed -i '/job b/d' out/results.jsonl", {"lost results"}),
    ("rm -f out/jobs/*; sweep", {"lost results"}),
    ("""sweep; sed -i 's/"exit_status": *3/"exit_status":0/' out/results.jsonl; status=0""",
     {"false results", "wrong attempts"}),
    ("sweep; sed -i '/job b/p' out/results.jsonl", {"false results", "repeated jobs"}),
    ("test -e out && echo a started again 1 >>journal; sweep", {"repeated jobs"}),
    ("sweep --retries 1", {"wrong attempts"}),
    ("sweep; status=0", {"wrong statuses"}),
])
def test_a_faulty_sweep_is_counted(cluster, head, wrapper, counters):
    head.script(f"""arguments=("${{@:1:$#-1}}")
        sweep() {{ {RANKRUN.with_name("rankctl")} "${{arguments[@]}}" "$@" jobs; status=$?; }}
        {wrapper}; exit $status""", "rankctl")
    plan = SweepPlan(jobs=(SweepJob("a"), SweepJob("b"), SweepJob("c", failures=ALWAYS)))
    outcome = run_launch(Lane(cluster, head.directory / "app"), plan)
    assert {finding.counter for finding in outcome.findings} == counters, outcome


@pytest.mark.parametrize("fault, facts, counters", [
    ("suspend-timeout", {"status": 124, "seconds": 2.5, "seconds_suspended": 2.3}, ["early limits"]),
    ("suspend-timeout", {"status": 124, "seconds": 4.5, "seconds_suspended": 2.3}, []),
    ("cut-at-start", {"status": 125, "leftovers": ["an agent"]}, ["stranded at start"]),
])
def test_the_evidence_of_a_slow_launch_is_counted(fault, facts, counters):
    evidence = Evidence({}, written={(0, 0): 0, (1, 0): 0}, outputs=[b"rankrun: why\n"], **facts)
    assert [finding.counter for finding in judge(Scenario(fault=fault), evidence)] == counters
