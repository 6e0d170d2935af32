"""Options, help, and mistakes on the command line."""

import re

import pytest

OPTIONS = """-n --label --output --error --stdin --line-buffered --env --unset --wdir --timeout --grace
    --keep-going --keep-strays --hosts --hostfile --ppn --ssh --agent-path --iface --port-range
    --start-timeout --lost-timeout --version --map --cpus-per-rank --bind --membind --gpus-per-rank
    --gpu-peers --rank-vars --report-bindings --dry-run --json --dialect --env-all --copy
    --copy-file""".split()


@pytest.mark.parametrize("option, ranks", [("", 1), ("-n 3", 3), ("-np 3", 3)])
def test_the_number_of_ranks(local, option, ranks):
    assert local.run(f"rankrun {option} echo hello").lines == ["hello"] * ranks


def test_options_end_at_the_programs_name(local):
    assert local.run("rankrun -n 1 echo x -n 2 --label --help").out == "x -n 2 --label --help\n"


def test_two_dashes_end_the_options(local):
    local.script("echo ran", name="-odd")
    assert local.run("PATH=$PWD:$PATH rankrun -- -odd").out == "ran\n"


def test_version(local):
    assert re.match(r"rankrun \d+\.\d+\.\d+", local.run("rankrun --version").out)


def test_help_is_short_and_names_every_option(local):
    result = local.run("rankrun --help")
    assert [option for option in OPTIONS if option not in result.out] == []
    assert len(result.lines) <= 100
    assert max(map(len, result.lines)) <= 100


def test_verbose_writes_to_stderr_only(site):
    result = site.run("rankrun -n 2 -v echo hello")
    assert result.lines == ["hello"] * 2
    assert result.says()


@pytest.mark.parametrize("typed, meant", [("--lable", "--label"), ("--keepgoing", "--keep-going"),
                                          ("--timout=3", "--timeout")])
def test_an_unknown_option_suggests_the_nearest(local, typed, meant):
    assert local.run(f"rankrun {typed} true", 125).says(meant)


@pytest.mark.parametrize("options, named", [
    ("-n 0", "-n"), ("-n -1", "-n"), ("-n four", "four"), ("-n 99999999999999999999", "-n"),
    ("--timeout soon", "soon"), ("--grace -1", "--grace"), ("-n 2 --stdin 2", "--stdin"),
    ("--stdin some", "some"), ("--env =x", "--env"), ("--output log.%q", "%q"), ("--ppn 0", "--ppn"),
    ("--port-range 9-1", "--port-range"), ("--fanout 0", "--fanout"),
])
def test_a_bad_value_gives_125_and_runs_nothing(local, options, named):
    result = local.run(f"rankrun {options} echo ran", 125)
    assert result.says(named)
    assert result.out == ""


@pytest.mark.parametrize("arguments", ["", "-n 2", "-n"])
def test_an_incomplete_command_gives_125(local, arguments):
    result = local.run(f"rankrun {arguments}", 125)
    assert result.out == ""
    assert result.says()
