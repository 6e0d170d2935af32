"""The command line of a scenario's launch."""

from programs import MPI_BUILDS, SOURCES, program

from .lane import LOST_TIMEOUT, SMALL_DISK, STAY_ON_SSH
from .scenario import CUTS, HARMLESS, LIMIT_SECONDS, MPI_CLIENTS, PRINTERS, STRIKES, Scenario

OUTPUT_OPTIONS = {"files": ["--output", "out.%r", "--error", "out.%r.errors"],
                  "one-file": ["--output", "out.all", "--error", "out.all"],
                  "full-files": ["--output", f"{SMALL_DISK}/out.%r"]}
TRAIT_OPTIONS = {"label": ["--label"], "line-buffered": ["--line-buffered"], "keep-going": ["--keep-going"],
                 "stubborn": ["--grace", "0.1"], "stray": ["--grace", "0.1"],
                 "short-grace": ["--grace", "0.1"]}
FAULT_OPTIONS = {"suspend-timeout": ["--timeout", f"{LIMIT_SECONDS:g}"],
                 "suspend-silence": ["--silence-limit", f"{LIMIT_SECONDS:g}"],
                 "cut-at-start": ["--start-timeout", "3"]}
# No line has a second field, so sort keeps their order, and yet writes nothing until it has read all.
FILTER_COMMANDS = {"cat-filter": "sleep 0.2; cat",
                   "sort-filter": "sort --stable --key=2 --buffer-size=16M >out.$RANKRUN_RANK.sorted",
                   "gzip-filter": "gzip >out.$RANKRUN_RANK.gz"}


def _client(scenario: Scenario) -> str:
    if scenario.client in MPI_CLIENTS:
        return MPI_BUILDS[scenario.client].mpi_probe()
    return "plain" if scenario.client == "plain" else program(f"{scenario.client}_client")


def _mode(scenario: Scenario) -> list[str]:
    """See probe.h."""
    fault = scenario.fault
    if fault in ("abort", "exit", "crash", "unfinalized"):
        return ["exit" if fault == "unfinalized" else fault, str(scenario.victim), str(scenario.code)]
    return ["hang"] if fault in STRIKES - HARMLESS or fault == "timeout" else []


def _rank_command(scenario: Scenario) -> list[str]:
    if scenario.writer in PRINTERS:
        is_python = scenario.client == "python"
        rank = ["python3", "-S", str(SOURCES / "print_probe.py")] if is_python else [
            MPI_BUILDS[scenario.client].printf_probe()]
        return ["./wrapper", *rank] if scenario.writer == "wrapped-printf" else rank
    name = {"not-found": "./absent", "not-executable": "./ledger"}.get(scenario.fault, program("soak_rank"))
    rank = [name, str(scenario.chunk_bytes), ",".join(scenario.traits), _client(scenario)]
    if command := FILTER_COMMANDS.get(scenario.writer):
        return ["bash", "-c", f'exec > >({command}); exec "$@"', "bash", *rank]
    return rank


def arguments_of(scenario: Scenario) -> list[str]:
    if scenario.setting == "one-host":
        words = ["-n", str(len(scenario.ranks))]
    else:
        words = ["--hosts", ",".join(f"{host}:{scenario.rank_hosts.count(host)}" for host in scenario.hosts)]
    for is_wanted, options in ((scenario.is_chain, ("--fanout", "1")),
                               (scenario.setting == "ssh-tcp", ("--iface", "eth0")),
                               (scenario.fault in CUTS, LOST_TIMEOUT),
                               (scenario.fault == "kill-starter", STAY_ON_SSH),
                               (scenario.fault == "timeout", ("--timeout", f"{3 * scenario.delay + 0.01:f}")),
                               (scenario.output == "stuck-reader", ("--grace", "0.1")),
                               (scenario.client == "python", ("--rank-vars", "torch")),
                               (scenario.client in MPI_CLIENTS, ("--fast-start",))):
        words += options if is_wanted else ()
    words += OUTPUT_OPTIONS.get(scenario.output, []) + FAULT_OPTIONS.get(scenario.fault, [])
    for trait in scenario.traits:
        words += TRAIT_OPTIONS.get(trait, [])
    return [*words, *_rank_command(scenario), *_mode(scenario)]
