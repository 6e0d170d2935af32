"""The command line of a scenario's launch."""

from programs import MPI_BUILDS, program

from .lane import LOST_TIMEOUT, SMALL_DISK
from .scenario import MPI_CLIENTS, STRIKES, Scenario

OUTPUT_OPTIONS = {"files": ["--output", "out.%r", "--error", "out.%r.errors"],
                  "one-file": ["--output", "out.all", "--error", "out.all"],
                  "full-files": ["--output", f"{SMALL_DISK}/out.%r"]}
TRAIT_OPTIONS = {"label": ["--label"], "line-buffered": ["--line-buffered"], "keep-going": ["--keep-going"],
                 "stubborn": ["--grace", "0.1"], "stray": ["--grace", "0.1"]}


def _client(scenario: Scenario) -> str:
    if scenario.client in MPI_CLIENTS:
        return MPI_BUILDS[scenario.client].mpi_probe()
    return "plain" if scenario.client == "plain" else program(f"{scenario.client}_client")


def _mode(scenario: Scenario) -> list[str]:
    """See probe.h."""
    fault = scenario.fault
    if fault in ("abort", "exit", "crash", "unfinalized"):
        return ["exit" if fault == "unfinalized" else fault, str(scenario.victim), str(scenario.code)]
    return ["hang"] if fault in STRIKES - {"outage"} or fault == "timeout" else []


def arguments_of(scenario: Scenario) -> list[str]:
    if scenario.setting == "one-host":
        words = ["-n", str(len(scenario.ranks))]
    else:
        words = ["--hosts", ",".join(f"{host}:{scenario.rank_hosts.count(host)}" for host in scenario.hosts)]
    for is_wanted, options in ((scenario.is_chain, ("--fanout", "1")),
                               (scenario.setting == "ssh-tcp", ("--iface", "eth0")),
                               (scenario.fault == "cut", LOST_TIMEOUT),
                               (scenario.fault == "timeout", ("--timeout", f"{3 * scenario.delay + 0.01:f}")),
                               (scenario.output == "stuck-reader", ("--grace", "0.1")),
                               (scenario.client in MPI_CLIENTS, ("--fast-start",))):
        words += options if is_wanted else ()
    words += OUTPUT_OPTIONS.get(scenario.output, [])
    for trait in scenario.traits:
        words += TRAIT_OPTIONS.get(trait, [])
    rank = {"not-found": "./absent", "not-executable": "./ledger"}.get(scenario.fault, program("soak_rank"))
    return [*words, rank, str(scenario.chunk_bytes), ",".join(scenario.traits), _client(scenario),
            *_mode(scenario)]
