"""--report records how a job went, however it ends."""

import json
import os
import signal

import pytest

PHASES = ["plan", "agents", "check", "spawn", "init", "run", "end"]


def report_of(site):
    assert not [name for name in os.listdir(site.directory) if name.startswith("r.json.")]
    return json.loads(site.read("r.json"))


def test_a_good_job_has_its_ranks_protocol_and_phases(site):
    result = site.run("rankrun -n 2 -v --report r.json pmix_client")
    report = report_of(site)
    assert (report["version"], report["exit_status"], report["first_cause"]) == (1, 0, None)
    assert (report["protocol"], list(report["phases"])) == ("PMIx", PHASES)
    assert [rank["host"] for rank in report["ranks"]] == site.rank_hosts(2)
    for rank in report["ranks"]:
        assert 0 < rank["start_seconds"] < rank["init_seconds"] < rank["end_seconds"]
        assert (rank["status"], rank["peak_memory_bytes"] > 1_000_000) == (0, True)
    assert result.says("phases: ", *PHASES)


def test_the_first_cause_is_told_from_the_ranks_ended_after_it(site):
    site.script("((rank == 1)) && await test -e up && exit 3; touch up; exec sleep infinity")
    site.run("rankrun -n 2 --report r.json ./app", 3)
    report = report_of(site)
    cause = report["first_cause"]
    assert (cause["kind"], cause["rank"], cause["host"]) == ("exit", 1, site.rank_hosts(2)[1])
    assert [(rank["status"], rank["signal"]) for rank in report["ranks"]] == [(143, 15), (3, None)]


@pytest.mark.parametrize("arguments, status, kind", [
    ("-n 2 ./nosuch", 127, "error"),
    ("--hosts n1,nowhere true", 125, "start"),
    ("--timeout 0.1 sleep infinity", 124, "timeout"),
    ("--silence-limit 0.1 sleep infinity", 124, "silence"),
    ("-n 2 pmi1_client abort 1 7", 7, "abort"),
    ("--hostfile nosuch true", 125, "error"),
])
def test_every_ending_is_reported(head, arguments, status, kind):
    head.run(f"rankrun --report r.json {arguments}", status)
    report = report_of(head)
    assert (report["exit_status"], report["first_cause"]["kind"]) == (status, kind)


def test_an_old_report_stays_whole_until_the_new_one_replaces_it(local):
    local.write("r.json", "old")
    job = local.start("rankrun -n 1 --report r.json signal_reporter")
    job.wait_for("ready")
    with (local.directory / "r.json").open() as reader:
        job.send(signal.SIGTERM)
        job.finish(143)
        assert reader.read() == "old"
    assert report_of(local)["exit_status"] == 143


def test_a_place_that_cannot_be_written_is_refused_before_the_job(local):
    result = local.run("rankrun --report nosuch/r.json echo ran", 125)
    assert result.says("--report", "nosuch/r.json") and not result.out


def test_a_ranks_bytes_stay_text(local):
    local.script(r"""
        ask() { printf "$1\n" >&$PMI_FD; read -u $PMI_FD; }
        ask 'cmd=init pmi_version=1 pmi_subversion=1'
        ask 'cmd=abort exitcode=7 message="},\xff\x01'
    """)
    local.run(r"""rankrun -n 1 --report r.json ./app $'"}\xff'""", 7)
    report = report_of(local)
    assert '"}' in report["command"]
    assert '"},' in report["first_cause"]["message"] + report["first_cause"]["detail"]


def test_cpu_time_is_counted(local):
    local.script("while read -ra stat < /proc/$$/stat; ((stat[13] + stat[14] < 5)); do :; done")
    local.run("rankrun -n 1 --report r.json ./app")
    assert report_of(local)["ranks"][0]["cpu_seconds"] >= 0.04


def test_the_plan_phase_counts_from_the_start(local):
    local.run("rankrun --report r.json true")
    assert report_of(local)["phases"]["plan"] > 1e-5
