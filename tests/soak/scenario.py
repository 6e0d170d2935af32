"""What one launch is and what goes wrong in it, as a function of the seed and the launch's number."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from signal import SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP

NODES = ("n1", "n2", "n3")
SLOTS = 3
MOST_RANKS = 8
PIPE_BYTES = 1 << 16
SMALL_DISK_BYTES = 1 << 16
LIMIT_SECONDS = 2.0
"""The --timeout or --silence-limit that a suspension outlasts."""

# The weights keep launches cheap: ssh logins, srun and MPI_Init are nearly all of the cost.
SETTINGS = {"one-host": 34, "ssh-flat": 10, "ssh-deep": 8, "ssh-tcp": 4, "slurm": 12, "pool": 26,
            "slurm-pool": 6}
MPI_CLIENTS = {"mpich5": 1.5, "openmpi4": 1.0, "openmpi5": 0.5}
CLIENTS: dict[str, float] = {"plain": 32, "pmi1": 25, "pmi2": 18, "pmix": 22, **MPI_CLIENTS}
FAULTS = {"none": 20, "abort": 14, "exit": 10, "crash": 5, "unfinalized": 3, "not-found": 1,
          "not-executable": 1, "timeout": 3, "kill-rank": 8, "kill-keeper": 7, "kill-agent": 8,
          "kill-starter": 5, "kill-front-end": 8, "signal": 8, "kill-pool": 1, "cut": 2.5, "outage": 1.5,
          "cut-at-start": 1, "suspend-timeout": 1, "suspend-silence": 1}
OUTPUTS = {"pipes": 36, "one-pipe": 10, "slow-reader": 14, "stuck-reader": 12, "closed-pipe": 10, "files": 7,
           "one-file": 5, "full-files": 5, "full-stdout": 4}
TEMPORARY = {"roomy": 88, "tmpdir-full": 5, "tmpdir-no-inodes": 4, "all-full": 3}
FILTERS = {"cat-filter": 2, "sort-filter": 2, "gzip-filter": 2}
PRINTERS = {"printf": 1.5, "wrapped-printf": 1.5}
WRITERS: dict[str, float] = {"direct": 91, **FILTERS, **PRINTERS}
PRINTING_CLIENTS: dict[str, float] = {"python": 4, "openmpi4": 3, "openmpi5": 2, "mpich5": 1}
SHARED_SSH = {"earlier-login": 4, "later-login": 4, "later-job": 4}
BYSTANDERS = {"nobody": 91, "earlier-job": 3, "shm-files": 6, **SHARED_SSH}

CUTS = {"cut", "cut-at-start"}
SUSPENSIONS = {"suspend-timeout", "suspend-silence"}
HARMLESS = {"none", "outage"} | SUSPENSIONS
STRIKES = {name for name in FAULTS if name.startswith("kill-")} | {"signal", "outage"} | CUTS | SUSPENSIONS
"""The faults that come from outside the job."""
HOST_LOSSES = {"kill-agent", "kill-starter"} | CUTS
FAILING_OUTPUTS = {"closed-pipe", "full-files", "full-stdout"}


@dataclass(frozen=True)
class Scenario:
    seed: str = ""
    setting: str = "one-host"
    launch_host: str = "head"
    rank_hosts: tuple[str, ...] = ("head", "head")
    is_chain: bool = False
    """Whether each host is reached through the one before."""
    client: str = "plain"
    fault: str = "none"
    victim: int = 0
    """The rank that the fault strikes, or whose host it does."""
    code: int = 0
    """An exit code or a signal."""
    moment: str = "settled"
    """A strike comes `delay` after: its target exists (early), all ranks do (running), or all wait.
    At "login", ssh has logged in, and the agent starts just after the strike."""
    delay: float = 0
    output: str = "pipes"
    temporary: str = "roomy"
    text_bytes: int = 1000
    line_bytes: int = 60
    chunk_bytes: int = 4096
    traits: tuple[str, ...] = ()
    writer: str = "direct"
    bystander: str = "nobody"

    @property
    def ranks(self) -> range:
        return range(len(self.rank_hosts))

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(self.rank_hosts))

    @property
    def victim_host(self) -> str:
        return self.rank_hosts[self.victim]

    @property
    def is_pooled(self) -> bool:
        return self.setting.endswith("pool")

    @property
    def is_under_slurm(self) -> bool:
        return self.setting.startswith("slurm")

    @property
    def kills_srun(self) -> bool:
        """Slurm answers that by killing every process of the step: agents, keepers and ranks at once."""
        return self.is_under_slurm and self.fault == "kill-starter"

    @property
    def has_late_bystander(self) -> bool:
        """It arrives once all ranks run."""
        return self.bystander in ("shm-files", "later-login", "later-job")

    def kinds(self) -> dict[str, str]:
        return {"setting": self.setting, "ranks": self.client, "fault": self.fault, "output": self.output,
                "temporary folder": self.temporary, "writer": self.writer, "bystander": self.bystander}


def pick(chance: random.Random, weights: Mapping[str, float], without: set[str] | None = None) -> str:
    names = [name for name in weights if name not in (without or ())]
    return chance.choices(names, [weights[name] for name in names])[0]


def _place(chance: random.Random, scenario: Scenario) -> Scenario:
    setting = scenario.setting
    if setting == "one-host":
        most = 3 if scenario.client in MPI_CLIENTS else MOST_RANKS
        return replace(scenario, rank_hosts=("head",) * chance.randint(1, most))
    is_chain = setting == "ssh-deep" or (setting in ("ssh-tcp", "slurm") and chance.random() < 0.4)
    hosts = NODES[:chance.choice((2, 2, 3) if is_chain else (1, 2, 2, 3))]
    has_own_ranks = not scenario.is_pooled and not is_chain and len(hosts) > 1 and chance.random() < 0.4
    most = 1 if scenario.client in MPI_CLIENTS else SLOTS
    rank_hosts = [host for host in hosts for _ in range(chance.randint(1, most))][:MOST_RANKS]
    return replace(scenario, rank_hosts=tuple(rank_hosts), is_chain=is_chain,
                   launch_host=hosts[0] if has_own_ranks else "head")


def _impossible_faults(scenario: Scenario) -> set[str]:
    faults = set()
    if scenario.client in ("plain", "python"):
        faults |= {"abort", "unfinalized"}
    if len(scenario.ranks) == 1:
        faults |= {"unfinalized"}
    if scenario.setting == "one-host":
        faults |= HOST_LOSSES | {"outage"}
    if scenario.setting == "ssh-tcp":  # Its ssh carries no link.
        faults |= {"kill-starter"}
    if not scenario.is_pooled:
        faults |= {"kill-pool"}
    if scenario.is_pooled or scenario.client in MPI_CLIENTS:  # A pool's hosts have started already.
        faults |= {"cut-at-start"}
    if scenario.client in MPI_CLIENTS:  # MPI_Init would use up the limit.
        faults |= SUSPENSIONS
    if scenario.writer in FILTERS:  # Signals and time limits end a filter too.
        faults |= {*FAULTS} - {"none", "abort", "exit", "crash", "unfinalized", "kill-rank"}
    if scenario.writer in PRINTERS:
        faults |= {*FAULTS} - {"abort", "crash", "signal", "timeout", "kill-rank"}
    return faults


def _add_fault(chance: random.Random, scenario: Scenario) -> Scenario:
    fault = pick(chance, FAULTS, _impossible_faults(scenario))
    needs_agent = fault in HOST_LOSSES | {"outage"}
    victims = [rank for rank, host in enumerate(scenario.rank_hosts)
               if not needs_agent or host != scenario.launch_host]
    # Slurm's libpmi2 passes its code to exit, so only a byte of it arrives.
    abort_codes = (0, 1, 7, 255) if scenario.client == "pmi2" else (0, 1, 7, 255, 256, 300, -1)
    codes = {"abort": abort_codes, "exit": (1, 2, 42, 255), "kill-rank": (SIGKILL, SIGTERM),
             "signal": (SIGINT, SIGTERM, SIGHUP),
             **dict.fromkeys(SUSPENSIONS, (SIGTSTP, SIGSTOP))}.get(fault, (0,))
    moment = chance.choice(("early", "running", "settled"))
    if fault in SUSPENSIONS or (fault in ("cut", "outage") and moment == "early"):
        moment = "running"
    if fault == "cut-at-start":
        moment = "early" if scenario.is_under_slurm else chance.choice(("early", "login", "login"))
    # What an MPI library does about a peer that dies in MPI_Init is its own affair.
    if scenario.client in MPI_CLIENTS and fault in STRIKES - {"signal", "kill-front-end", "outage"}:
        moment = "settled"
    delay = round(chance.choice((0, 0.005, 0.03, 0.15)) * chance.random(), 4)
    if scenario.writer in PRINTERS:  # They must get to print.
        moment, delay = "settled", 0.5 if fault == "timeout" else delay
    return replace(scenario, fault=fault, victim=chance.choice(victims), code=int(chance.choice(codes)),
                   moment=moment, delay=delay)


def _add_output(chance: random.Random, scenario: Scenario) -> Scenario:
    ends_unread = scenario.fault == "timeout" or (scenario.fault == "signal" and scenario.moment != "settled")
    unfit = set() if ends_unread else {"stuck-reader"}
    if scenario.writer != "direct" or scenario.fault in SUSPENSIONS:
        unfit |= FAILING_OUTPUTS
    # A buffer must not overflow so often that it hides the loss, and a limit must not go on output.
    is_brief = scenario.writer in PRINTERS or scenario.fault in SUSPENSIONS
    if is_brief:
        unfit |= {"slow-reader", "stuck-reader"}
    output = pick(chance, OUTPUTS, unfit)
    is_large = output in FAILING_OUTPUTS | {"slow-reader", "stuck-reader"} or chance.random() < 0.1
    # A large text overflows a pipe and the small disk, and often the credit and the queue too.
    size = chance.randint(3 * PIPE_BYTES, 12 * PIPE_BYTES) if is_large else chance.choice((0, 100, 20000))
    if is_brief or (scenario.writer in FILTERS and not size):
        size = chance.choice((100, 20000))
    line_bytes = chance.choice((60, 1000) if is_brief else (60, 1000, 70000))
    return replace(scenario, output=output, text_bytes=size, line_bytes=line_bytes,
                   chunk_bytes=chance.choice((1000, 4096, 100000)))


def _add_traits(chance: random.Random, scenario: Scenario) -> Scenario:
    odds = {"from-stdin": 0.15, "label": 0.1, "line-buffered": 0.08, "stray": 0.08, "stubborn": 0.06,
            "background": 0.4, "keep-going": 0.3}
    if scenario.writer in FILTERS:
        odds["short-grace"] = 0.5  # Shorter than the filter takes, which must not matter.
    if scenario.fault in HARMLESS:
        del odds["background"]  # Such ranks must get to write everything.
    # The other ranks of a PMI or PMIx client wait in the launcher's barrier, which must end the job. Those of
    # an MPI library wait where no launcher sees it.
    if scenario.client in MPI_CLIENTS or scenario.fault not in ("exit", "crash", "unfinalized"):
        del odds["keep-going"]
    if scenario.fault == "kill-rank" and scenario.code == SIGTERM:
        del odds["stubborn"]
    traits = [name for name, share in odds.items() if chance.random() < share]
    if "keep-going" in traits and "background" in traits:
        traits.remove("background")
    if scenario.writer in PRINTERS:  # The rest are soak_rank's, or would turn the buffer off.
        traits = [trait for trait in traits if trait == "label"]
    if scenario.fault in SUSPENSIONS:
        traits.append("gated")
    # Slurm and the MPI libraries need room for files of their own.
    unfit = {"all-full"} if scenario.is_under_slurm else set()
    temporary = "roomy" if scenario.client in MPI_CLIENTS else pick(chance, TEMPORARY, unfit)
    return replace(scenario, traits=tuple(traits), temporary=temporary)


def _add_bystander(chance: random.Random, scenario: Scenario) -> Scenario:
    fault = scenario.fault
    is_shared_fate = fault in CUTS | {"kill-pool"} or (scenario.is_pooled and fault in HOST_LOSSES)
    if is_shared_fate or fault in SUSPENSIONS or scenario.temporary != "roomy":
        return scenario
    unfit = set() if scenario.setting.startswith("ssh") else {*SHARED_SSH}
    if scenario.writer in PRINTERS or fault in ("not-found", "not-executable", "timeout"):
        unfit |= {"shm-files", "later-login", "later-job"}  # These ranks do not wait at the gate.
    if scenario.output.startswith(("full", "closed")):
        unfit.add("shm-files")  # The job may be ending already, and such a file then passes for its own.
    scenario = replace(scenario, bystander=pick(chance, BYSTANDERS, unfit))
    return replace(scenario, traits=(*scenario.traits, "gated")) if scenario.has_late_bystander else scenario


def draw_scenario(seed: int, number: int) -> Scenario:
    chance = random.Random(f"{seed}/{number}")
    writer = pick(chance, WRITERS)
    scenario = Scenario(f"{seed}/{number}", pick(chance, SETTINGS), writer=writer,
                        client=pick(chance, PRINTING_CLIENTS if writer in PRINTERS else CLIENTS))
    for step in (_place, _add_fault, _add_output, _add_traits, _add_bystander):
        scenario = step(chance, scenario)
    return scenario
