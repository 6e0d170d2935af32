"""Each limit of docs/limits.md refuses in little memory and CPU time, and ten times the usual size works."""

import signal

import pytest

from harness.policy import RANKCTL, site_policy

pytestmark = pytest.mark.release_only  # A sanitizer cannot run under ulimit -v.

MIB = 1 << 20
MPIRUN, MPIEXEC = "rankrun --dialect=mpirun", "rankrun --dialect=mpiexec"
SLURM = "SLURM_JOB_ID=1 SLURM_JOB_NODELIST"
SRUN = f"{SLURM}=localhost rankrun --dialect=srun --starter local"
PBS = "PBS_JOBID=1 PBS_NODEFILE"
JOB_SIZE = "programs, arguments and variables take more than the limit of 128 MiB"


def capped(command, megabytes=512):
    """The cap on CPU time stands for "quick", and does not depend on the machine's load."""
    return f"ulimit -v {megabytes * 1024} -t 20; {command}"


def refusal(name, command, *facts, file=(), megabytes=512):
    """`file` is what ./f holds: texts, and pairs of a text and how often it comes."""
    return pytest.param(capped(command, megabytes), facts, file, id=name)


def write_repeats(path, parts):
    path.write_text("".join(part if isinstance(part, str) else part[0] * part[1] for part in parts))
    path.chmod(0o755)


def policy(name, *facts, file):
    return refusal(name, "rankrun --policy f true", *facts, file=file)


def lua(name, expression, *facts):
    return policy(name, "f:2", *facts, file=[f"[[rule]]\ncompute.A = '''{expression}'''\n"])


def pmi(name, lines, *facts, numbered=False):
    flood = f'seq -f "{lines}" inf' if numbered else f'yes "{lines}"'
    script = f"#!/bin/bash\ncat <&$PMI_FD >/dev/null &\n{flood} >&$PMI_FD\n"
    return refusal(name, "rankrun ./f", "rank 0", *facts, file=[script])


def stand_in_for_ssh(name, script, *facts):
    return refusal(name, "rankrun --ssh ./f --hosts far.invalid true", "far.invalid", *facts,
                   file=[f"#!/bin/bash\n{script}\n"])


HOSTS = [
    refusal("endless_device", "rankrun --hostfile /dev/zero true", "/dev/zero", "limit of 64 MiB"),
    refusal("endless_pipe", "mkfifo p; yes localhost >p & rankrun --hostfile p true", "limit of 64 MiB"),
    refusal("huge_file", "truncate -s 1T f; rankrun --hostfile f true", "limit of 64 MiB", megabytes=64),
    refusal("lines", "rankrun --hostfile f true", "more than 2000000 lines", file=[("\n", 60 * MIB)]),
    refusal("line", "rankrun --hostfile f true", "line 2", "limit of 4 MiB", file=["\n", ("a ", 30 * MIB)]),
    refusal("hosts_in_a_range", "rankrun --hosts 'n[0-1000000]' true", "more than 1000000 hosts"),
    refusal("hosts_in_a_product", "rankrun --hosts 'r[0-999]n[0-1000]' true", "more than 1000000 hosts"),
    refusal("hosts_in_a_file", "rankrun --hostfile f true", "f:1000001", "more than 1000000 hosts",
            file=[("localhost\n", 1_000_001)]),
    refusal("name", f"rankrun --hosts {'n' * 256} true", "longer than 255"),
    refusal("slots", "rankrun --hosts localhost:16777217 true", "from 1 to 16777216"),
    refusal("ranks", "rankrun -n 16777217 true", "from 1 to 16777216"),
    refusal("ranks_of_all_programs", "rankrun -n 16777216 true : -n 1 true", "at most 16777216 ranks"),
    refusal("ranks_on_a_host", "rankrun -n 16777216 true", "the limit for a host is 262144"),
    refusal("open_files", "ulimit -n 1000; rankrun -n 262144 true", "open files", "limit is 1000"),
    refusal("slurm_nodes", f"{SLURM}='n[1-99999999999]' rankrun true", "more than 1000000 hosts"),
    refusal("slurm_counts", f"{SLURM}=n SLURM_TASKS_PER_NODE='1(x16000000)' rankrun true", "1000000 nodes"),
    refusal("slurm_components", f"{SLURM}_HET_GROUP_0=n SLURM_HET_SIZE=129 rankrun true", "128 components"),
    refusal("node_file", f"{PBS}=/dev/zero rankrun true", "PBS_NODEFILE", "limit of 64 MiB"),
    refusal("scheduler_command", "mv f flux; PATH=$PWD:$PATH FLUX_URI=none rankrun true", "limit of 64 MiB",
            file=["#!/bin/sh\nexec yes\n"]),
]

JOB_FILES = [
    *(refusal(name, command, "limit of 16 MiB") for name, command in {
        "app_file": f"{MPIRUN} --app /dev/zero",
        "rank_file": f"{MPIRUN} --rankfile /dev/zero true",
        "tune_file": f"{MPIRUN} --tune /dev/zero true",
        "config_file": f"{MPIEXEC} -configfile /dev/zero",
        "srun_node_file": f"{SRUN} -F /dev/zero true",
        "multi_prog_file": f"{SRUN} --multi-prog /dev/zero"}.items()),
    refusal("continued_line", f"{MPIRUN} --app f", "limit of 4 MiB", file=[("a a a a a a\\\n", MIB)]),
    refusal("file_that_names_itself", f"{MPIRUN} --app f", "inside such a file", file=["--app f"]),
    refusal("programs", f"{MPIRUN} --app f", JOB_SIZE, file=[("a\n", 1_000_000)]),
    refusal("copied_variables", f"A=$(printf %100000d 1) {MPIRUN} --tune f true", JOB_SIZE,
            file=[("-x A\n", 100_000)]),
    refusal("variables_of_each_program", f"{MPIEXEC} -genv A \"$(printf %100000d 1)\" -configfile f",
            JOB_SIZE, file=[("-n 1 true\n", 100_000)]),
    refusal("a_program_for_each_rank", f"{SRUN} -n 262144 --multi-prog f", JOB_SIZE, file=["* true %t"]),
    refusal("listed_cpus", f"{SRUN} '--cpu-bind=map_cpu:0*8193' true", "at most 8192"),
]

POLICIES = [
    refusal("policy_file", "rankrun --policy /dev/zero true", "limit of 1 MiB"),
    policy("toml_arrays", "f:1", "nested value depth of 8", file=["a = ", ("[", 1_000_000)]),
    policy("toml_tables", "f:1", "nested value depth of 8", file=["a = ", ("{a=", 300_000)]),
    policy("toml_keys", "f:1", "more than 1000 dots", file=["[", ("a.", 500_000), "a]"]),
    policy("host_pattern", "f:2", "at most 4", file=['[[rule]]\nwhen.host = "*a*a*a*a*b"\n']),
    lua("lua_nesting", "(" * 100_000, "overflow"),
    lua("lua_recursion", "(function() local function f() return 1 + f() end return f() end)()", "32 MiB"),
    lua("lua_memory", 'string.rep("x", 1 << 30)', "32 MiB"),
    lua("lua_time", "(function() while true do end end)()", "1 s"),
    lua("lua_file", 'read_file("/dev/zero")', "is nil"),
    refusal("lua_effects", "mv f f.lua; rankrun --policy f.lua true", "more than 1024 KiB of settings",
            file=['function on_submit() while true do env.A = string.rep("x", 9999) end end']),
    policy("prolog_output", "printed more than 1024 KiB", file=['[[rule]]\nnode_prolog = "/usr/bin/yes"\n']),
]

RANKS_AND_AGENTS = [
    pmi("pmi_message", "cmd=put key=k value=$(printf %66000d 1)", "limit of 64 KiB"),
    pmi("pmi_values", "cmd=put key=k%.0f value=$(printf %060000d 1)", "limit of 16 MiB", numbered=True),
    pmi("pmi_spawn", "mcmd=spawn\nnprocs=1\nexecname=a\ntotspawns=2\nspawnssofar=1\nendcmd", "1024 programs"),
    stand_in_for_ssh("login_noise", "exec yes", "more than 16 MiB was printed"),
    stand_in_for_ssh("first_frame", r"""rankrun --agent </dev/null 2>/dev/null; read -r
                                        printf 'rankrun\1%32d\1\2\0\0' 1; exec sleep infinity""", "too long"),
    refusal("ticket", "rankrun --agent </dev/zero", "no valid ticket"),
]

PROBES = [
    refusal("json_size", f"{RANKCTL} probe /dev/zero", "limit of 256 MiB"),
    refusal("json_nesting", f"mv f f.json; {RANKCTL} probe f.json", "more than 64 deep",
            file=[("[", 50 * MIB)]),
    refusal("launchers_output", f"{RANKCTL} probe ./f", "limit of 256 MiB", file=["#!/bin/sh\nexec yes\n"],
            megabytes=1024),
]

MEMORY = [refusal("out_of_memory", "rankrun --hostfile /dev/zero true", "out of memory", megabytes=64)]


@pytest.mark.parametrize("command, facts, file",
                         HOSTS + JOB_FILES + POLICIES + RANKS_AND_AGENTS + PROBES + MEMORY)
def test_what_passes_a_limit_is_refused(local, command, facts, file):
    write_repeats(local.directory / "f", file)
    result = local.run(command, 125)
    assert result.says(*facts), result.err
    assert len(result.err) < 1500


def test_open_group_barriers_are_limited(head):
    head.script("""
        ((rank == 0)) && seq -f 'cmd=barrier_in group=WORLD:%01000.0f' inf >&$PMI_FD
        exec sleep infinity
    """)
    assert head.run(capped("rankrun --hosts head,n1 ./app"), 125).says("rank 0", "limit of 16 MiB")


def test_unanswered_pmi_requests_are_limited(head):
    head.script("""
        echo ready; await test -e go
        seq -f 'cmd=lookup_name service=%.0f' 100000 >&$PMI_FD
        touch sent; exec sleep infinity
    """)
    job = head.start("rankrun --hosts n1 -n 1 ./app")
    job.wait_for("ready")
    job.send(signal.SIGSTOP)  # It is the one that would answer.
    head.run("touch go; until test -e sent; do sleep 0.01; done")
    job.send(signal.SIGCONT)
    assert job.finish(125).says("limit of 65536 PMI requests")


def test_published_names_are_limited(local):
    local.script("""
        seq -f "cmd=publish_name service=$rank-%.0f port=$(printf %060000d 1)" 250 >&$PMI_FD &
        head -n 250 <&$PMI_FD
    """)
    assert "names_exceed_the_limit_of_64_MiB" in local.run(capped("rankrun -n 5 ./app")).out


@pytest.mark.parametrize("options", ["--hostfile <(echo localhost:2) echo hello",
                                     "--dialect=mpirun --app <(echo '-np 2 echo hello')"])
def test_a_pipe_serves_as_a_file_although_a_policy_has_it_read_again(local, options):
    site_policy(local, "[options]\ngrace = 1\n")
    site_policy(local, "function on_submit() env.A = 'b' end\n", "policy.lua")
    assert local.run(f"rankrun {options}").lines == ["hello"] * 2


# --- Ten times the usual size. bench/cases/growth.py has the figures. ------------------------------


def test_4096_ranks_on_one_host(local):
    result = local.run(capped("rankrun -n 4096 pmi1_client get PMI_process_mapping", 256))
    assert result.lines == ["(vector,(0,1,4096))"] * 4096


def test_a_host_file_of_100000_lines(local):
    lines = [f"r{host % 97}n{host}.invalid slots={1 + host % 3}\n" for host in range(100_000)]
    write_repeats(local.directory / "f", ["localhost:2\n", *lines])
    launch = capped("rankrun --hostfile f --ssh false", 256)
    assert local.run(f"{launch} -n 2 printenv RANKRUN_SIZE").lines == ["2"] * 2
    assert local.run(f"{launch} true", 125).says("r0n0.invalid")  # after it has planned for them all


def test_an_environment_of_1_mb(site):
    variables = {f"FILLER_{number:06}": f"{number:085}" for number in range(10_000)}
    site.environment |= variables
    result = site.run(capped("rankrun -n 2 --unset FILLER_000007 env | grep ^FILLER_", 256))
    del variables["FILLER_000007"]
    assert result.lines == sorted([f"{name}={value}" for name, value in variables.items()] * 2)


@pytest.mark.parametrize("writer", ["line_writer 4000000 100", "head -c 400000000 /dev/zero"])
def test_output_larger_than_the_cap_on_memory(local, writer):
    assert local.run(capped(f"rankrun {writer} | wc -c", 256)).out == "400000000\n"
