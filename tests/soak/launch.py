"""Runs one scenario on a lane, and gathers the evidence."""

import os
import shlex
import subprocess
import time

from .bystanders import Bystander
from .command import arguments_of
from .folder import LaunchFolder, read_output
from .lane import SMALL_DISK, Lane
from .oracle import Evidence, Outcome, judge
from .reader import Reader
from .scenario import CUTS, HOST_LOSSES, NODES, SUSPENSIONS, Scenario
from .striker import Striker
from .texts import without_quotations

POLL_SECONDS = 0.004
STALL_SECONDS = 0.5
SECONDS_TO_GIVE_UP = 60  # for an agent that nobody has welcomed


def _start(lane: Lane, scenario: Scenario, folder: LaunchFolder) -> tuple[subprocess.Popen[bytes], Reader]:
    environment = lane.environment_for(scenario)
    lane.fill_disks(scenario)
    command = [str(lane.launcher), *arguments_of(scenario)]
    # Ctrl-Z stops a process only if that is not ignored, and its group has a parent in the same session.
    is_suspended = scenario.fault in SUSPENSIONS
    if is_suspended:
        command = ["env", "--default-signal=TSTP", *command]
    if scenario.moment == "login":
        lane.cluster.set_login_script(scenario.victim_host, folder.login_script())
    full_file = lane.cluster.path(scenario.launch_host, f"{SMALL_DISK}/out.all")
    reader = Reader(scenario, os.open(full_file, os.O_WRONLY | os.O_CREAT)
                    if scenario.output == "full-stdout" else None)
    with open(folder.path / "text.0.0" if "from-stdin" in scenario.traits else os.devnull, "rb") as stdin:
        process = subprocess.Popen(lane.cluster.command(scenario.launch_host, command, folder.path),
                                   env=environment, stdin=stdin, stdout=reader.far_ends[0],
                                   stderr=reader.far_ends[1], start_new_session=not is_suspended,
                                   process_group=0 if is_suspended else None)
    for descriptor in reader.far_ends:
        os.close(descriptor)
    return process, reader


def _follow(lane: Lane, scenario: Scenario, folder: LaunchFolder, bystander: Bystander) -> Evidence:
    """A launch has ended when rankrun has, and nothing holds its output open."""
    evidence = Evidence(folder.texts)
    process, reader = _start(lane, scenario, folder)
    striker = Striker(lane, scenario, folder, process.pid, bystander)
    began = time.monotonic()
    try:
        while evidence.status is None and evidence.seconds < lane.seconds_to_end:
            is_running = process.poll() is None
            if is_running:
                striker.act()
            elif reader.is_at_end:
                evidence.status = process.returncode
                break
            reader.read(POLL_SECONDS, is_running)
            seconds = time.monotonic() - began
            evidence.has_stalled |= seconds - evidence.seconds > STALL_SECONDS
            evidence.seconds = seconds
        if evidence.status is None:
            evidence.scene = lane.describe_processes()
    finally:
        process.kill()
        process.wait()
        reader.close()
    evidence.has_struck, evidence.seconds_suspended = striker.has_struck, striker.seconds_suspended
    files = [*folder.path.glob("out.*"), *lane.cluster.path(scenario.launch_host, SMALL_DISK).glob("out.*")]
    evidence.outputs = [without_quotations(output) for output in (*reader.outputs, *map(read_output, files))]
    return evidence


def _leftovers(lane: Lane, scenario: Scenario) -> list[str]:
    if scenario.is_pooled and scenario.fault in HOST_LOSSES | {"kill-pool"}:
        lane.dismiss(scenario.setting)
    if scenario.fault == "outage":  # The job may have ended during it.
        lane.cluster.heal(scenario.victim_host)
    if scenario.kills_srun and scenario.client not in ("plain", "pmi1", "pmi2"):
        lane.run_next_job(NODES)
    # A host that is cut off must clean up alone, but Slurm's own process there waits for the network.
    return lane.leftovers(but="slurmstepd" if scenario.fault in CUTS else "",
                          more_seconds=SECONDS_TO_GIVE_UP if scenario.fault == "cut-at-start" else 0)


def run_scenario(lane: Lane, scenario: Scenario) -> Outcome:
    with LaunchFolder(lane.cluster.folder, scenario) as folder:
        bystander = Bystander(lane, scenario, folder.path)
        if scenario.bystander.startswith("earlier"):
            bystander.arrive()
        evidence = _follow(lane, scenario, folder, bystander)
        if evidence.status is not None:
            evidence.leftovers = _leftovers(lane, scenario) + folder.unexpected_files()
        evidence.harm = bystander.leave()
        lane.repair()
        has_more_to_go = scenario.fault in CUTS or scenario.bystander != "nobody"
        if has_more_to_go and evidence.status is not None and not evidence.leftovers:
            evidence.leftovers = lane.leftovers()
        evidence.written = folder.written()
        findings = judge(scenario, evidence)
        if findings:
            lane.reset()
        said = evidence.messages[-1500:] + folder.clients_log()[-1500:] + evidence.scene if findings else ""
        return Outcome(findings, f"{scenario}\n$ rankrun {shlex.join(arguments_of(scenario))}\n{said}")
