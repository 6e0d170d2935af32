"""Rules reach the ranks and the agent in the documented order, and --explain says how."""

import signal
from pathlib import Path

import pytest

from harness.policy import EXAMPLES, RANKCTL, fake_node, site_policy, variables_of


def test_each_layer_beats_the_one_before(site):
    names = "ABCDE"
    site_policy(site, '[[rule]]\nset = { B = "site", C = "site", D = "site", E = "site" }')
    user = Path(site.environment["HOME"], ".config/rankrun")
    user.mkdir(parents=True)
    (user / "policy.toml").write_text('[[rule]]\nset = { C = "user", D = "user", E = "user" }')
    site.write("job.toml", '[[rule]]\nset = { D = "file", E = "file" }')
    site.environment |= dict.fromkeys(names, "caller")
    site.script('echo "$A $B $C $D $E"')
    launch = "rankrun -n 2 --policy job.toml --env E=option"
    assert site.run(f"{launch} ./app").lines == ["caller site user file option"] * 2
    story = site.run(f"{launch} --explain E touch started").out.splitlines()
    assert story[0].startswith("E=option  on ")
    assert [line.split(": ")[0].strip() for line in story[1:]] == [
        "the caller", f"{site.directory}/site/policy.toml:2", f"{user}/policy.toml:2", "job.toml:2",
        "the command line"]
    assert not (site.directory / "started").exists()


def test_a_locked_value_wins_and_says_so(site):
    site_policy(site, '[[rule]]\nlocked = true\nset = { A = "site" }')
    result = site.run("rankrun -n 2 --env A=mine printenv A")
    assert result.lines == ["site"] * 2
    assert result.says("A is locked", "policy.toml:3", "the command line")
    assert result.err.count("locked") == 1
    assert site.run("rankrun -n 2 printenv A").err == ""


def test_values_are_computed_for_each_host_and_rank(head):
    site_policy(head, """
        [[rule]]
        compute = { A = "node.name .. ':' .. rank.local_id .. '/' .. job.local_ranks", B = "32 / 2" }
        [[rule]]
        when = { host = "n[2-3]" }
        set = { B = "big" }
    """)
    launch = "rankrun --hosts n1:2,n2:1,n3:1"
    assert head.run(f"{launch} sh -c 'echo $A $B'").lines == [
        "n1:0/2 16", "n1:1/2 16", "n2:0/1 big", "n3:0/1 big"]
    story = head.run(f"{launch} --explain B").out
    assert [line for line in story.splitlines() if line.startswith("B")] == [
        "B=16  on n1", "B=big  on n[2-3]"]


@pytest.mark.parametrize("rule", ["compute.A = 'job.user'", "when.user = '{0}'\nset.A = '{0}'"])
def test_rules_know_the_user(local, rule):
    user = local.run("id -un").out.strip()
    site_policy(local, "[[rule]]\n" + rule.format(user))
    assert local.run("rankrun printenv A").lines == [user]


def test_a_host_with_site_files_of_its_own_follows_them(head, cluster):
    for host in ("head", "n1"):
        cluster.run(host, f"mkdir /tmp/site; echo 'rule = [{{ set.A = \"{host}\" }}]' >/tmp/site/policy.toml")
    result = head.run("RANKRUN_SITE_DIR=/tmp/site rankrun --label --hosts n1,n2 printenv A")
    assert result.lines == ["0: n1", "1: head"]
    for host in ("head", "n1"):
        cluster.run(host, "rm -r /tmp/site")


def test_agent_scope_reaches_the_agent_and_not_the_ranks(site):
    site_policy(site, """
        [[rule]]
        scope = "agent"
        set = { ONLY_AGENT = "1" }
        forward = "PASS_*"
        [[rule]]
        scope = "both"
        set = { BOTH = "1" }
    """)
    site.script('echo "ready $PPID ${ONLY_AGENT-none} $BOTH"; exec sleep infinity')
    job = site.start("env PASS_ME=yes rankrun -n 1 ./app")
    job.wait_for("\n")
    _, keeper, *seen = job.out.split()
    assert seen == ["none", "1"]
    agent = Path(f"/proc/{keeper}/stat").read_text().split()[3]
    for pid in (keeper, agent):
        assert variables_of(pid).items() >= {"ONLY_AGENT": "1", "BOTH": "1", "PASS_ME": "yes"}.items()
    job.send(signal.SIGTERM)
    job.finish(143)


def test_limits_and_option_defaults(site):
    site_policy(site, """
        [options]
        label = true
        stdin = "none"
        [[rule]]
        limits = { nofile = 100, stack = "4M" }
    """)
    site.script('read -r word; echo "$(ulimit -n) $(ulimit -s) $word"')
    assert site.run("echo hi | rankrun -n 2 --stdin 1 ./app").lines == ["0: 100 4096 ", "1: 100 4096 hi"]


def test_a_rejection_on_one_host_starts_no_rank_anywhere(head):
    site_policy(head, '[[rule]]\nname = "drain"\nwhen.host = "n2"\nreject = "under repair"')
    assert head.run("rankrun --hosts n1,n2 touch started", status=125).says("n2", "drain", "under repair")
    assert not (head.directory / "started").exists()


def test_explain_all_shows_built_in_settings_and_masks_secrets(local):
    site_policy(local, '[[rule]]\nset = { API_TOKEN = "hunter2", SAME = "1" }')
    story = local.run("SAME=1 UNTOUCHED=1 rankrun -n 2 --explain all true").out
    assert "API_TOKEN=<hidden>" in story and "OMPI_MCA_schizo=ompi" in story and "built-in" in story
    assert not any(word in story for word in ("hunter2", "SAME", "UNTOUCHED"))
    assert "API_TOKEN=hunter2" in local.run("rankrun --explain API_TOKEN").out


@pytest.mark.parametrize("text, facts", [
    ("[[rule]]\nset = { A = }", ["policy.toml:2"]),
    ("[[rule]]\nprepnd = { A = 'x' }", ["policy.toml:2", "'prepend'"]),
    ("[options]\nstart-timout = 3", ["policy.toml:2", "--start-timeout"]),
    ("[[rule]]\nname = 'spin'\ncompute.A = '(function() while true do end end)()'",
     ["policy.toml:3", "'spin'", "endless loop"]),
])
def test_a_bad_policy_starts_no_rank(local, text, facts):
    site_policy(local, text)
    assert local.run("rankrun touch started", status=125).says(*facts)
    assert not (local.directory / "started").exists()


@pytest.mark.parametrize("cpus, ranks, share", [(8, 8, "2"), (32, 32, "8"), (64, 3, "3")])
def test_the_psm2_example_follows_the_schedulers_cpu_count(local, cpus, ranks, share):
    site_policy(local, (EXAMPLES / "psm2-contexts.toml").read_text())
    local.environment["RANKRUN_SYSFS"] = str(fake_node(local, cpus=64, contexts=16))
    job = f"LSB_JOBID=1 LSB_MCPU_HOSTS=\"$(hostname) {cpus}\" rankrun -n {ranks}"
    result = local.run(f"{job} printenv PSM2_MAX_CONTEXTS_PER_JOB PSM2_SHAREDCONTEXTS_MAX")
    assert result.lines == [share] * 2 * ranks


def test_rankctl_evaluates_a_described_job(local):
    check = f"{RANKCTL} policy check {EXAMPLES}/psm2-contexts.toml --cpus 64 --contexts 16"
    assert "PSM2_MAX_CONTEXTS_PER_JOB=4  in every rank" in local.run(f"{check} -n 32 --nodes 2").out
    assert local.run(f"{check} -n 1", status=125).says("too-few-contexts")
    fabric = f"{RANKCTL} policy check {EXAMPLES}/ucx-address.toml --host"
    assert "UCX_IB_ADDR_TYPE=ib_global  in the agent" in local.run(f"{fabric} n64").out
    assert "UCX_IB_ADDR_TYPE" not in local.run(f"{fabric} n65").out


def test_rankctl_finds_bad_lua_in_a_rule_that_does_not_apply(local):
    local.write("new.toml", "[[rule]]\nwhen.host = 'elsewhere'\ncompute.A = '1 +'")
    assert local.run(f"{RANKCTL} policy check new.toml", status=125).says("new.toml:3")


@pytest.mark.parametrize("line", ["[a\u044ar]", "\u00e9 = 1", "a = \u00e9", "a = 1 \u03b1"])
def test_a_stray_letter_outside_ascii_is_a_syntax_error(local, line):
    (local.directory / "f.toml").write_text(f"# caf\u00e9\n{line}\n", encoding="utf-8")
    assert local.run("rankrun --policy f.toml true", 125).says("f.toml:2")
