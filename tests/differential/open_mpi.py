"""Lines for the mpirun of Open MPI 4 and 5."""

from .case import NODES, Allocation, Dice, Part


class _Line:
    """Draws one line. `_hosts` comes first, since the other choices follow from the slots that it gives."""

    def __init__(self, dice: Dice, is_version_5: bool, allocation: Allocation | None) -> None:
        self._dice, self._is_version_5, self._allocation = dice, is_version_5, allocation
        self._slots: dict[str, int] = {}

    def parts(self) -> list[Part]:
        dice = self._dice
        options = [*self._hosts(), *self._variables(), *self._output()]
        kind = dice.weighted({"plain": 14, "colons": 3, "app file": 1, "rank file": 1})
        if kind == "rank file":
            return [*options, *self._rank_file(), *dice.program()]
        mapping = self._mapping()
        options += [*mapping, *self._binding(is_mapped=bool(mapping))]
        if kind == "plain":
            options += [*self._count(), *self._directory()]
            dice.shuffle(options)
            return [*options, *self._program_with_input()]
        if kind == "app file":
            text = "# two programs\n-np 1 ./app one\n\n-np 1 -x A=2 ./app two 2\n"
            return [*options, Part("--app programs", files={"programs": text}, is_essential=True)]
        return [*options, *self._one_of_several(), Part(":", is_essential=True), *self._one_of_several()]

    def _setting(self, name_in_4: str, name_in_5: str, value: str) -> Part:
        """One of the launcher's parameters, in any of the places that it reads."""
        name = name_in_5 if self._is_version_5 else name_in_4
        option, prefix, folder = ("--mca", "OMPI", ".openmpi")
        if self._is_version_5:
            option, prefix, folder = ("--prtemca", "PRTE", ".prte")
            value = value.replace("socket", "package")  # only its options know the old name
        return self._dice.one_of(Part(f"{option} {name} {value}"),
                                 Part(variables={f"{prefix}_MCA_{name}": value}),
                                 Part(files={f"home/{folder}/mca-params.conf": f"{name} = {value}\n"}))

    def _hosts(self) -> list[Part]:
        dice = self._dice
        if job := self._allocation:
            self._slots = dict.fromkeys(NODES[:job.nodes], job.tasks_per_node)
            if dice.chance(0.7):
                return []
            self._slots = {host: dice.randint(1, job.tasks_per_node) for host in dice.some([*self._slots], 3)}
        elif dice.chance(0.2):
            self._slots = {"head": 4}
            return []
        else:
            self._slots = {host: dice.randint(1, 4) for host in dice.some([*NODES, *NODES[:2], "head"], 3)}
        return [self._host_list() if dice.chance(0.45) else self._host_file()]

    def _host_list(self) -> Part:
        entries = []
        for host, slots in self._slots.items():
            entries += [host] * slots if self._dice.chance(0.3) else [f"{host}:{slots}"]
        return Part(f"{self._dice.one_of('-H', '--host', '-host')} {','.join(entries)}")

    def _host_file(self) -> Part:
        dice, lines = self._dice, []
        for host, slots in self._slots.items():
            lines += dice.one_of([f"{host} slots={slots}"], [f"{host} slots={slots}"], [host] * slots,
                                 [f"{host}\tslots={slots} max_slots={slots + 2}  # a comment", ""])
        files = {"hosts": "\n".join(lines) + "\n"}
        if dice.chance(0.15):
            setting = self._setting("orte_default_hostfile", "prte_default_hostfile", "hosts")
            return Part(setting.words, setting.variables, {**setting.files, **files})
        return Part(f"{dice.one_of('--hostfile', '-hostfile', '-machinefile')} hosts", files=files)

    def _count(self) -> list[Part]:
        dice, slots = self._dice, sum(self._slots.values())
        option = dice.one_of("-np", "-np", "-n", "--np", "-c")
        if dice.chance(0.12):
            return [Part(f"{option} {slots + dice.randint(1, 4)}"), *dice.maybe(0.9, "--oversubscribe")]
        return dice.maybe(0.8, f"{option} {dice.randint(1, slots)}")

    def _mapping(self) -> list[Part]:
        dice, fewest = self._dice, min(self._slots.values())
        socket = dice.one_of("socket", "package") if self._is_version_5 else "socket"
        each = dice.randint(1, fewest)
        policy = dice.one_of("slot", "node", "node", "core", socket, socket, "numa", "l3cache", "hwthread",
                             f"ppr:{each}:node", f"ppr:1:{socket}", f"{socket}:span")
        policy += dice.weighted({"": 8, ":PE=2": 2, ":pe=1": 1, ":oversubscribe": 1})
        parts = dice.maybe(0.55, *[f"--map-by {policy}"] * 5, f"-N {each}", f"-npernode {each}", "--pernode",
                           "-npersocket 1", "--bynode",
                           self._setting("rmaps_base_mapping_policy", "rmaps_default_mapping_policy", policy))
        rankings = ["slot", "node", *(["fill", "span"] if self._is_version_5 else ["core", "socket"])]
        return parts + dice.maybe(0.1, f"--rank-by {dice.choice(rankings)}")

    def _binding(self, is_mapped: bool) -> list[Part]:
        dice = self._dice
        level = dice.one_of("none", "none", "core", "core", "socket", "numa", "hwthread", "l3cache",
                            "core:overload-allowed")
        setting = self._setting("hwloc_base_binding_policy", "hwloc_default_binding_policy", level)
        cpu_set = dice.maybe(0.04, "--cpu-set 0,1,2,3", "--cpu-set 2-3")
        # In version 5 the set is a mapping of its own. Beside another, it is refused or lost.
        if self._is_version_5 and is_mapped:
            cpu_set = []
        return [*dice.maybe(0.5, *[f"--bind-to {level}"] * 4, setting),
                *dice.maybe(0.08, "--use-hwthread-cpus"),
                *cpu_set,
                *dice.maybe(0.1, "--report-bindings", "--display-map")]

    def _variables(self) -> list[Part]:
        return [*self._dice.maybe(0.4, "-x A=1", "-x B", "-x A=1 -x B", "-x 'A=a b=c'", "-x A=",
                                  "-x A=1 -x C=2", "--mca mca_base_env_list 'A=1;B'",
                                  Part("--tune tuned", files={"tuned": "--mca btl self\n"})),
                *self._dice.maybe(0.25, "--mca btl self,tcp", "-mca pml ob1 -mca btl ^openib",
                                  Part(variables={"OMPI_MCA_btl": "self"}), "--allow-run-as-root",
                                  Part(variables={"OMP_NUM_THREADS": "3"}))]

    def _output(self) -> list[Part]:
        newer = ["--output tag", "--output dir=out", "--output file=out"] if self._is_version_5 else []
        return self._dice.maybe(0.15, "--tag-output", "--merge-stderr-to-stdout",
                                "--output-filename out", *newer)

    def _directory(self) -> list[Part]:
        return self._dice.maybe(0.15, "-wdir /usr", "--wdir $PWD/sub", "-wd sub")

    def _program_with_input(self) -> list[Part]:
        dice = self._dice
        if dice.chance(0.08):
            return [*dice.maybe(0.5, "--stdin none", "--stdin 0"), *dice.program("read <input")]
        return dice.program(*dice.failure())

    def _one_of_several(self) -> list[Part]:
        dice = self._dice
        most = max(1, sum(self._slots.values()) // 2)
        return [Part(f"-np {dice.randint(1, most)}", is_essential=True), *self._directory(),
                *dice.maybe(0.3, f"-x C={dice.randint(1, 9)}"),
                *dice.maybe(0.15, "-H {}:{}".format(*dice.choice([*self._slots.items()]))), *dice.program()]

    def _rank_file(self) -> list[Part]:
        dice = self._dice
        hosts = [host for host, slots in self._slots.items() for _ in range(slots)]
        lines = [f"rank {rank}={host} slot={dice.one_of(str(rank), '0:0-1', '1-2', '0:*', '0,3')}\n"
                 for rank, host in enumerate(dice.some(hosts, 4))]
        option = "--map-by rankfile:file=" if self._is_version_5 else dice.one_of("--rankfile ", "-rf ")
        return [Part(f"{option}ranks", files={"ranks": "".join(lines)}), Part(f"-np {len(lines)}")]


def draw_parts(dice: Dice, is_version_5: bool, allocation: Allocation | None) -> list[Part]:
    return _Line(dice, is_version_5, allocation).parts()
