"""What an MPI library is told, compared key by key and variable by variable with its own launcher."""

import os
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from programs import CHECKOUT, DEPS, MPI_BUILDS, RANKRUN, Unavailable, program

slow = pytest.mark.release_only
each_libpmix = pytest.mark.parametrize("library", ["", "openmpi5", "pmix"])
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
TWO_SOCKETS = {"HWLOC_XMLFILE": f"{CHECKOUT}/tests/topologies/two-cards.xml", "HWLOC_THISSYSTEM": "1"}

# PMIx keys that Open MPI's launchers give and rankrun does not, each with the reason.
KEYS_LEFT_OUT = {
    "pmix.mapby": "the launcher's own word for its policy; the maps say what came of it",
    "pmix.rankby": "the same",
    "pmix.bindto": "the same; pmix.cpuset says what came of it",
    "pmix.alias": "given only where a host calls itself something else; PRRTE adds its addresses",
    "pmix.hwlocaddr": "a topology in shared memory, which few builds of hwloc can map; the XML is given",
    "pmix.hwlocfile": "the same",
    "pmix.hwlocsize": "the same",
    "pmix.hwlocxml1": "the topology for hwloc 1; libpmix 4 and later need hwloc 2",
    "pmix.toposig": "orte's own digest of the topology, which no rank reads",
    "pmix.pdata": "a by-product of how orte registers ranks",
}
# Keys that rankrun gives about the ranks of the asker's own host alone. For every rank of the job they would
# about double what each rank reads as it starts, and no MPI library asks for them.
KEYS_OF_OWN_HOST = {"pmix.cpuset", "pmix.locstr", "pmix.apprank", "pmix.grank", "pmix.reinc", "pmix.parent",
                    "pmix.spawned", "pmix.node.size", "pmix.aldr", "pmix.dev.dist"}
# Keys whose values differ from one launcher to another, or from one run to the next.
KEYS_WITH_OWN_VALUES = {
    "pmix.jobid", "pmix.parent", "pmix.srv.nspace", "pmix.srv.rank", "pmix.srvr.uri",  # names
    "pmix.tmpdir", "pmix.nsdir", "pmix.pdir",  # paths
    "pmix.bfrops.mod",  # the server's version
    "pmix.pmem",  # theirs comes from the topology, and ours from the kernel
    "pmix.offset",  # orte gives it the wrong type
    "pmix.fqdn",  # rankrun keeps a host's name as it was given
    "pmix.nodeid",  # they count the launch host, even if it has no rank
    "pmix.num.nodes",  # PRRTE counts each host twice
    "pmix.aldr", "pmix.app.size",  # theirs are those of the first program; ours are checked by themselves
    "pmix.univ.size", "pmix.max.size",  # they add the launch host's cores to the listed slots
}

# Variables that the libraries' own launchers set and rankrun does not, each with the reason.
VARIABLES_LEFT_OUT = {
    "OMPI_MCA_ess*": "leads to orte's daemons",
    "OMPI_MCA_orte_*_uri": "the same",
    "OMPI_MCA_orte_launch": "the same",
    "OMPI_MCA_orte_node_regex": "a setting of orte's daemons",
    "OMPI_MCA_plm": "the same",
    "OMPI_MCA_routed": "the same",
    "OMPI_MCA_hwloc_base_binding_policy": "the same",
    "OMPI_MCA_pmix": "keeps the rank from Slurm's and Cray's PMI; OMPI_MCA_schizo does that",
    "OMPI_MCA_orte_*_session_dir": "given over PMIx, since the directory is made only if a rank needs it",
    "OMPI_MCA_orte_tmpdir_base": "the same",
    "OMPI_FILE_LOCATION": "the same",
    "PMIX_*_TMPDIR": "the same",
    "OMPI_MCA_mpi_oversubscribe": "set only where it is not the default, 0",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint": "the library finds this by itself",
    "OMPI_MCA_cpu_type": "the same",
    "*_NO_BACKTRACE": "the library sets it by itself",
    "OMPI_LIBDIR_LOC": "describes the launcher's own installation",
    "OMPI_MCA_PREFIXES": "the same",
    "OMPI_TOOL_NAME": "the same",
    "OMPI_VERSION": "the same",
    "*LD_LIBRARY_PATH": "the same",
    "PRTE_*": "the same",
    "OPAL_USER_PARAMS_GIVEN": "tells the library not to read its parameter files; under rankrun it must",
    "PMIX_PARAM_FILE_PASSED": "the same",
    "PMIX_MCA_mca_base_component_show_load_errors": "the default",
    "PMIX_BFROP_BUFFER_TYPE": "the same",
    "OMPI_MCA_num_restarts": "the same",
    "PMIX_VERSION": "not known until a rank connects and libpmix is loaded; PMIX_SERVER_URI41 implies enough",
    "PMIX_ID": "for PMIx 1; PMIX_NAMESPACE and PMIX_RANK replace it",
    "PMIX_DSTORE_*": "rankrun uses no store in shared memory",
    "I_MPI_INFO_*": "Intel MPI finds the topology by itself",
    "I_MPI_PIN_*": "Intel's launcher's own record of its binding",
    "I_MPI_HYDRA_*": "a setting of Intel's launcher",
    "I_MPI_*_WIN_*": "the same",
    "I_MPI_INTERNAL_MEM_POLICY": "the same",
    "HYDRA_BSTRAP_*": "the same",
    "HYDRA_IP_VERSION": "the same",
    "HYDRA_LAUNCH_TYPE": "the same",
}
VARIABLES_WITH_OWN_VALUES = ["PMI_FD", "PMIX_NAMESPACE", "PMIX_SERVER_URI*", "PMIX_GDS_MODULE",
                             "PMIX_SECURITY_MODE",  # theirs also offers munge, if that is running
                             "OMPI_UNIVERSE_SIZE", "OMPI_MCA_orte_precondition_transports",
                             "OMPI_COMMAND",  # Open MPI 4, which reads it, has no directory in it, and 5 has
                             "OMPI_FIRST_RANKS"]  # theirs is 0 for every program


def matches_any(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def pretend_two_sockets(site):
    if not {0, 1} <= os.sched_getaffinity(0):
        raise Unavailable("CPUs 0 and 1 are needed")
    site.environment |= TWO_SOCKETS


def pretend_two_sockets_on_the_nodes(head, cluster):
    """What a launcher tells then does not depend on this machine's cores and devices."""
    pretend_two_sockets(head)
    login = "\n".join(f"export {name}={value}" for name, value in TWO_SOCKETS.items())
    for host in ("n1", "n2"):
        cluster.set_login_script(host, login)


def launcher_of(site, name):
    site.load(MPI_BUILDS[name])
    site.environment |= AS_ROOT
    return MPI_BUILDS[name].launcher


def choose_libpmix(site, library):
    if not library:
        return
    chosen = DEPS / library / "lib/libpmix.so.2"
    if not chosen.exists():
        raise Unavailable(f"there is no {chosen}; run tools/install-deps test")
    site.environment["RANKRUN_PMIX_LIBRARY"] = str(chosen)


def write_every_key(site):
    folder = subprocess.check_output(["pkg-config", "--variable=includedir", "pmix"], text=True).strip()
    headers = "".join(header.read_text() for header in Path(folder).glob("pmix_*.h"))
    site.write("keys", "\n".join(sorted(set(re.findall(r'^#define PMIX_\w+ +"(pmix\.\S+)"', headers, re.M)))))


def take_keys(site, prefix="told"):
    """What pmix_keys has written, as {(rank, subject, key): value}. The files are removed."""
    told = {}
    for file in site.directory.glob(f"{prefix}.*"):
        for line in file.read_text().splitlines():
            rank, subject, key, value = line.split(" ", 3)
            told[rank, subject, key] = value
        file.unlink()
    return told


# --- PMIx ----------------------------------------------------------------------------------------


@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_ranks_get_every_pmix_key_that_open_mpis_launcher_gives(head, cluster, name):
    pretend_two_sockets_on_the_nodes(head, cluster)
    launcher = launcher_of(head, name)
    write_every_key(head)
    # What a client finds also depends on its own libpmix, so both sides get that of the build.
    head.script(f"LD_LIBRARY_PATH={DEPS / name}/lib exec {program('pmix_keys')} keys told")
    line = "--bind-to core -H n1:2,n2:1 -n 1 ./app : -n 2 ./app"
    head.run(f"{launcher} {line}")
    theirs = take_keys(head)
    head.run(f"rankrun --dialect=mpirun {line}")
    ours = take_keys(head)

    def is_left_out(rank, subject, key):
        is_elsewhere = subject != "job" and (rank == "2") != (subject == "2")
        return key in KEYS_LEFT_OUT or (is_elsewhere and key in KEYS_OF_OWN_HOST)

    expected = {entry: value for entry, value in theirs.items() if not is_left_out(*entry)}
    assert ("1", "0", "pmix.locstr") in expected
    assert ours["1", "1", "pmix.aldr"] == "PMIX_PROC_RANK:1"
    assert ours["1", "1", "pmix.app.size"] == "PMIX_UINT32:2"
    assert int(ours["0", "job", "pmix.pmem"].removeprefix("PMIX_UINT64:")) > 0
    assert sorted(expected.keys() - ours.keys()) == []
    assert {entry: (value, ours[entry]) for entry, value in expected.items()
            if value != ours[entry] and entry[2] not in KEYS_WITH_OWN_VALUES} == {}


@each_libpmix
def test_a_bound_rank_learns_its_place_and_its_nearest_card(local, library):
    pretend_two_sockets(local)
    choose_libpmix(local, library)
    local.write("keys", "pmix.cpuset pmix.locstr pmix.dev.dist pmix.appnum pmix.lrank")
    local.run("rankrun -n 2 --bind core pmix_keys keys told")
    told = take_keys(local)
    for rank in "01":
        assert told["0", rank, "pmix.cpuset"] == f"PMIX_STRING:{rank}"
        assert told["0", rank, "pmix.locstr"] == f"PMIX_STRING:SK{rank}:CR{rank}:HT{rank}:NM{rank}"
        assert told["0", rank, "pmix.lrank"] == f"PMIX_UINT16:{rank}"
        assert told[rank, rank, "pmix.appnum"] == "PMIX_UINT32:0"
        distances = dict(re.findall(r"mlx5_(\d)=(\d+)", told[rank, rank, "pmix.dev.dist"]))
        assert int(distances[rank]) < int(distances[str(1 - int(rank))])


def test_a_rank_that_is_not_bound_is_given_no_place(local):
    local.write("keys", "pmix.cpuset pmix.locstr pmix.dev.dist pmix.lrank")
    local.run("rankrun -n 2 pmix_keys keys told")
    assert {key for _, _, key in take_keys(local)} == {"pmix.lrank"}


def test_a_spawned_rank_learns_its_parent_and_its_number_in_the_launch(local):
    local.write("keys", "pmix.parent pmix.grank pmix.offset")
    local.script('echo "$PMIX_NAMESPACE"; exec pmix_keys keys told 2')
    name_space = local.run("rankrun -n 3 ./app").lines[0]
    assert not any(key == "pmix.parent" for _, _, key in take_keys(local))
    told = take_keys(local, "child")
    assert told["1", "1", "pmix.parent"] == f"PMIX_PROC:0 of {name_space}"
    assert told["1", "1", "pmix.grank"] == "PMIX_PROC_RANK:4"
    assert told["1", "job", "pmix.offset"] == "PMIX_PROC_RANK:3"


@slow
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_open_mpi_splits_its_bound_ranks_by_socket(head, name):
    launcher_of(head, name)
    pretend_two_sockets(head)
    probe = MPI_BUILDS[name].mpi_probe()
    result = head.run(f"rankrun --fast-start -n 3 --oversubscribe --bind core {probe} sockets")
    assert result.lines == ["rank 0: 2 on its socket", "rank 1: 1 on its socket", "rank 2: 2 on its socket"]


def test_a_fence_across_hosts_keeps_its_timeout_and_is_then_taken_back(head):
    head.script("""
        ((rank == 0)) && exec pmix_client steps timed-fence=1 touch=late put timed-fence=30
        exec pmix_client steps await=late fence get=0
    """)
    assert head.run("rankrun --hosts head,n1 ./app").lines == ["card of 0", "passed", "timed out"]


@each_libpmix
def test_a_query_names_the_job_and_job_control_takes_only_declarations(local, library):
    choose_libpmix(local, library)
    local.script('echo "$PMIX_NAMESPACE"; '
                 "exec pmix_client steps namespaces control=pmix.jctrl.preempt control=pmix.jctrl.kill")
    own, *answers = local.run("rankrun -n 1 ./app").out.splitlines()
    assert answers == [own, "taken", "refused"]


@each_libpmix
def test_a_parent_is_told_of_its_children_on_another_host(head, library):
    choose_libpmix(head, library)
    steps = "spawn=n1 children=size children=hosts touch=done"
    result = head.run(f"rankrun --hosts head:1,n1:2 -n 1 pmix_client steps {steps}")
    assert result.lines == ["hosts n1", "size 2"]


@pytest.mark.parametrize("library", ["openmpi5", "pmix"])
def test_any_rank_can_resolve_a_job_that_it_has_not_connected_to(head, library):
    choose_libpmix(head, library)
    # A client of libpmix 4.2 does not ask its server.
    head.script(f"""
        export LD_LIBRARY_PATH={DEPS}/openmpi5/lib
        ((rank == 0)) && exec pmix_client steps spawn=n2 fence fence touch=done
        exec pmix_client steps fence children=hosts children=n2 children=size fence
    """)
    assert head.run("rankrun --hosts head:1,n1:1,n2:2 -n 2 ./app").lines == ["2 on n2", "hosts n2", "size 2"]


# --- PMI-2 ---------------------------------------------------------------------------------------


@pytest.mark.parametrize("placement, ring", [("--hosts n1:2", [0, 1]),
                                             ("--hosts n1:2,n2:2,n3:1 --map cyclic", [0, 3, 1, 4, 2])])
def test_the_ring_of_pmi2_goes_through_each_host_in_turn(mock_hosts, placement, ring):
    size = len(ring)
    expected = [f"{turn}.{rank} is {place} of {size}, "
                f"between {turn}.{ring[place - 1]} and {turn}.{ring[(place + 1) % size]}"
                for turn in range(2) for place, rank in enumerate(ring)]
    assert mock_hosts.run(f"rankrun {placement} pmi2_client ring").lines == sorted(expected)


# --- Variables -----------------------------------------------------------------------------------


@pytest.mark.parametrize("name", MPI_BUILDS)
def test_ranks_get_every_variable_that_the_librarys_own_launcher_sets(head, cluster, name):
    pretend_two_sockets_on_the_nodes(head, cluster)
    launcher = launcher_of(head, name)
    head.script('env -0 >"variables.${PMI_RANK:-$PMIX_RANK}"')
    if name.startswith("openmpi"):
        dialect, options = "mpirun", "--bind-to core -H n1:2,n2:1"
    else:
        dialect, options = "mpiexec", "-ppn 2 -hosts n1,n2" + ("" if name == "impi" else " -bind-to core")
    line = f"{options} -n 1 ./app one 'and two' : -n 2 ./app one 'and two'"

    def variables(command):
        head.run(f"{command} {line}")
        return [dict(entry.split("=", 1) for entry in head.read(f"variables.{rank}").split("\0") if entry)
                for rank in range(3)]

    # Those of the caller, and of a login, are not the launcher's doing.
    inherited = {entry.split("=")[0] for entry in head.run("env; ssh n1 env").lines}
    for theirs, ours in zip(variables(launcher), variables(f"{RANKRUN} --dialect={dialect}"), strict=True):
        expected = {variable: value for variable, value in theirs.items()
                    if variable not in inherited and not matches_any(variable, VARIABLES_LEFT_OUT)}
        assert expected.keys() & {"MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"}
        assert {variable: (value, ours.get(variable)) for variable, value in expected.items()
                if variable not in ours
                or (value != ours[variable] and not matches_any(variable, VARIABLES_WITH_OWN_VALUES))} == {}


def test_each_program_is_described_to_its_own_ranks(local):
    local.script("echo $rank: $OMPI_MCA_orte_app_num $OMPI_COMMAND [$OMPI_ARGV] "
                 "$OMPI_APP_CTX_NUM_PROCS, $OMPI_FIRST_RANKS")
    assert local.run("OMPI_ARGV=stale rankrun -n 2 ./app : -n 1 ./app a b").lines == [
        "0: 0 app [] 2 1, 0 2", "1: 0 app [] 2 1, 0 2", "2: 1 app [a b] 2 1, 0 2"]


def test_each_launch_has_its_own_key_for_opx_unless_the_caller_gives_one(site):
    first, second = ({*site.run("rankrun -n 2 printenv FI_OPX_UUID").lines} for _ in range(2))
    assert len(first) == len(second) == 1 and first != second
    assert re.fullmatch("[0-9a-f]{32}", first.pop())
    assert site.run("FI_OPX_UUID=abc rankrun -n 1 printenv FI_OPX_UUID").lines == ["abc"]


def test_mpich_is_not_given_both_a_host_name_and_an_interface(local):
    show = "sh -c 'echo ${MPIR_CVAR_CH3_INTERFACE_HOSTNAME:-none}'"
    assert local.run(f"rankrun --dialect=mpiexec -n 1 {show}").lines != ["none"]
    for options in ["--dialect=mpiexec --transport-iface lo",
                    "--dialect=mpiexec -genv MPICH_NETWORK_IFACE lo", ""]:
        assert local.run(f"rankrun {options} -n 1 {show}").lines == ["none"]


def test_long_arguments_are_not_copied_into_a_variable(local):
    command = "rankrun -n 1 sh -c 'echo $# ${OMPI_ARGV:-none}' sh $(seq 40000)"
    assert local.run(command).lines == ["40000 none"]
