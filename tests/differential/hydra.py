"""Lines for Hydra, the mpiexec of MPICH, and for Intel MPI's version of it."""

from .case import NODES, Allocation, Dice, Part


def _hosts(dice: Dice, is_intel: bool, allocation: Allocation | None) -> list[Part]:
    if dice.chance(0.7 if allocation else 0.2):
        return []
    hosts = dice.some(NODES[:allocation.nodes] if allocation else [*NODES, "head"], 3)
    entries = dice.one_of(hosts, [f"{host}:{dice.randint(1, 3)}" for host in hosts],
                          [host for host in hosts for _ in range(3)], [*hosts, hosts[0]])
    if dice.chance(0.4):
        return [Part(f"-hosts {','.join(entries)}")]
    files = {"hosts": dice.one_of("", "", "# the hosts\n\n") + "\n".join(entries) + "\n"}
    if dice.chance(0.15):
        name = "I_MPI_HYDRA_HOST_FILE" if is_intel else "HYDRA_HOST_FILE"
        return [Part(variables={name: "hosts"}, files=files)]
    return [Part(f"{dice.one_of('-f', '-f', '-hostfile', '-machinefile')} hosts", files=files)]


def _mpich_placement(dice: Dice) -> list[Part]:
    levels = ("hwthread", "core", "socket", "numa", "l3cache")
    binding = dice.one_of(*levels, "core", "none", "core:2", "hwthread:2", "rr", "user:1,0",
                          "user:0+2,1+3,4-7")
    parts = dice.maybe(0.45, *[f"-bind-to {binding}"] * 4, Part(variables={"HYDRA_BINDING": binding}))
    if parts and binding in levels:
        parts += dice.maybe(0.4, f"-map-by {dice.one_of(*levels, 'core:2')}")
    return [*parts, *dice.maybe(0.35, f"-ppn {dice.randint(1, 3)}"), *dice.maybe(0.05, "-usize 17")]


def _intel_placement(dice: Dice, needs_ranks_per_host: bool) -> list[Part]:
    def setting(name: str, *values: str) -> list[Part]:
        value = dice.choice(values)
        return [Part(variables={name: value}), Part(f"-genv {name} {value}")]

    each = dice.randint(1, 3)
    return [*dice.maybe(1 if needs_ranks_per_host else 0.4, f"-ppn {each}", f"-ppn {each}",
                        f"-perhost {each}", f"-grr {each}", "-rr",
                        Part(variables={"I_MPI_PERHOST": str(each)})),
            *dice.maybe(0.5, *setting("I_MPI_PIN", "0", "off", "1"),
                        *setting("I_MPI_PIN_DOMAIN", "omp", "omp:compact", "auto", "auto:compact"),
                        *setting("I_MPI_PIN_DOMAIN", "core", "socket", "numa", "node", "2", "4"),
                        *setting("I_MPI_PIN_PROCESSOR_LIST", "0,2", "3,1,0", "0-3", "allcores")),
            *dice.maybe(0.1, *setting("I_MPI_PIN_ORDER", "compact", "scatter")),
            *dice.maybe(0.25, *setting("OMP_NUM_THREADS", "1", "2", "4")),
            *dice.maybe(0.05, Part(variables={"I_MPI_JOB_RESPECT_PROCESS_PLACEMENT": "0"}))]


def _shared_options(dice: Dice) -> list[Part]:
    return [*dice.maybe(0.35, "-genv A 1", "-genv A=1", "-genv A 'a b'", "-genv A 1 -genv C 2", "-genv B 2"),
            *dice.maybe(0.12, "-genvall", "-genvlist B", "-genvlist A,B", "-genvnone"),
            *dice.maybe(0.15, "-l", "-prepend-rank", "-prepend-pattern '%h/%r> '", "-outfile-pattern out.%r",
                        "-errfile-pattern out.%h"),
            *dice.maybe(0.05, "-launcher ssh", "-bootstrap ssh", "-print-all-exitcodes")]


def _program(dice: Dice, most_ranks: int, is_alone: bool) -> list[Part]:
    count = f"{dice.one_of('-n', '-np')} {dice.randint(1, most_ranks)}"
    return [*dice.maybe(0.85 if is_alone else 0.95, count),
            *dice.maybe(0.2, f"-env A {dice.randint(2, 9)}", f"-env C {dice.randint(2, 9)}", "-envlist B"),
            *dice.maybe(0.15, "-wdir /usr", "-wdir $PWD/sub"),
            *dice.program(*(dice.failure() if is_alone else []))]


def _programs(dice: Dice) -> list[Part]:
    kind = dice.weighted({"plain": 16, "colons": 3, "file": 1})
    if kind == "plain":
        return _program(dice, 8, is_alone=True)
    if kind == "file":
        text = "# two programs\n-n 1 ./app one\n-n 2 -env A 2 ./app two 2\n"
        return [Part("-configfile programs", files={"programs": text}, is_essential=True)]
    return [*_program(dice, 3, is_alone=False), Part(":", is_essential=True),
            *_program(dice, 3, is_alone=False)]


def _intel_counts_cores(hosts: list[Part], programs: list[Part], allocation: Allocation | None) -> bool:
    """Whether the ranks per host would be the cores, which Intel counts on the real machine."""
    is_one_program = not any(part.words == ":" or part.files for part in programs)
    if not hosts:
        return is_one_program and not allocation and not programs[0].words.startswith("-n")
    option = hosts[0].words.partition(" ")[0]
    return option == "-hosts" or (is_one_program and option != "-machinefile")


def draw_parts(dice: Dice, is_intel: bool, allocation: Allocation | None) -> list[Part]:
    hosts, programs = _hosts(dice, is_intel, allocation), _programs(dice)
    placement = (_intel_placement(dice, _intel_counts_cores(hosts, programs, allocation)) if is_intel
                 else _mpich_placement(dice))
    options = [*hosts, *_shared_options(dice), *placement]
    dice.shuffle(options)
    return [*options, *programs]
