"""The man pages, and completion in real bash and zsh."""

import re
import signal

import pytest

from programs import BUILD, RANKRUN, Unavailable, require_command

pytestmark = pytest.mark.release_only  # A sanitizer build has no manual.

SHARE = BUILD / "share"
DIALECTS = ["mpirun", "mpiexec", "srun"]

# In both shells, Ctrl-T inserts every match, and Ctrl-G shows the line and clears it.
START_FILES = {
    "bash": r"""
        source /usr/share/bash-completion/bash_completion
        show() { printf '<<%s>>\n' "$READLINE_LINE"; READLINE_LINE=; }
        bind '"\C-t": insert-completions'
        bind -x '"\C-g": show'
        PS1='prompt> '
    """,
    "zsh": r"""
        fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath)
        autoload -U compinit && compinit -u -D
        every_match() { _main_complete; compstate[insert]=all; compstate[list]= }
        show() { print -r -- "<<$BUFFER>>"; BUFFER= }
        zle -C every_match complete-word every_match
        zle -N show
        bindkey -e '^T' every_match '^G' show
        PS1='prompt> '
    """,
}
SHELL_COMMANDS = {"bash": "bash --rcfile .bashrc -i", "zsh": "zsh --no-globalrcs -i"}


@pytest.fixture
def user(local):
    if not (SHARE / "man").exists():
        raise Unavailable(f"{BUILD} was built without RANKRUN_MANUAL")
    local.environment["PATH"] += f":{RANKRUN.parent}"
    return local


class Prompt:
    def __init__(self, site, name):
        require_command(name)
        site.write(f".{name}rc", START_FILES[name])
        self.job = site.start_on_terminal(
            f"env XDG_DATA_DIRS='{SHARE}' ZDOTDIR=. HISTFILE= {SHELL_COMMANDS[name]}")
        self.job.wait_for("prompt> ")

    def offers(self, line):
        """What the last word of `line` can become."""
        shown = self.job.out.count(">>")
        self.job.type(line + "\x14\x07")
        self.job.wait_for(">>", shown + 1)
        before = line[:line.rindex(" ") + 1]
        after = re.findall("<<(.*)>>", self.job.out)[-1]
        assert after.startswith(before)
        return {word.rstrip("=/*,") for word in after.removeprefix(before).split()}


@pytest.fixture(params=START_FILES)
def prompt(request, user):
    (user.directory / "folder").mkdir()
    user.touch("file.txt")
    user.script("true", name="application")
    shell = Prompt(user, request.param)
    yield shell
    shell.job.close()


def options_in_help(site, command):
    if command.endswith("srun"):  # Without an option of rankrun's, the help would be Slurm's.
        command += " --dry-run"
    lines = re.findall(r"^  (-[\w-]+)(?:, (-[\w-]+))?", site.run(f"{command} --help").out, re.MULTILINE)
    assert lines
    return {name for names in lines for name in names if name}


def rankctl_commands(site):
    commands = re.findall(r"^  rankctl (\w+)", site.run("rankctl --help").out, re.MULTILINE)
    assert {"ps", "pool", "policy"} < set(commands)
    return commands


def page(site, name):
    path = SHARE / "man" / f"man{name[-1]}" / name
    return re.sub(".\b", "", site.run(f"{require_command('mandoc')} -T ascii -O width=200 '{path}'").out)


def tagged_options(text):
    return {name for tag in re.findall(r"^ +(-[\w-]+(?:, -[\w-]+)*)", text, re.MULTILINE)
            for name in tag.split(", ")}


@pytest.mark.parametrize("name", ["rankrun.1", "rankctl.1", "rankrun-policy.5"])
def test_a_man_page_is_well_formed(user, name):
    # mandoc also warns if the page's date is ahead of this machine's clock.
    lint = user.run(f"{require_command('mandoc')} -T lint -W warning '{SHARE}'/man/*/{name} || true")
    assert [line for line in (lint.out + lint.err).splitlines() if "in the future" not in line] == []
    sections = {"NAME", "SYNOPSIS", "DESCRIPTION", "ENVIRONMENT", "FILES", "EXAMPLES", "SEE ALSO"}
    assert sections <= set(page(user, name).splitlines())


def test_the_man_pages_have_every_option_of_help(user):
    own, dialects = page(user, "rankrun.1").split("\nOTHER LAUNCHERS")
    assert options_in_help(user, "rankrun") <= tagged_options(own)
    for dialect, section in zip(DIALECTS, re.split(r"\n   (?=\w)", dialects)[1:]):
        assert options_in_help(user, f"rankrun --dialect {dialect}") <= tagged_options(section)
    sections = re.split(r"\n {7}(?=\w)", page(user, "rankctl.1").split("\nCOMMANDS")[1].split("\nEXIT")[0])
    by_command = {section.split()[0]: section for section in sections}
    for command in rankctl_commands(user):
        assert options_in_help(user, f"rankctl {command}") == tagged_options(by_command[command])


def test_the_policy_pages_example_is_a_valid_policy(user):
    example = page(user, "rankrun-policy.5").split("\nEXAMPLES\n")[1].split("rankctl policy check")[0]
    user.write("example.toml", example)
    result = user.run("rankctl policy check example.toml --host n7 -n 2 --node-cpus 8")
    assert "UCX_IB_ADDR_TYPE=ib_global" in result.out and "OMP_NUM_THREADS=4" in result.out


def test_the_bash_script_passes_shellcheck(user):
    user.run(f"{require_command('shellcheck')} '{SHARE}/bash-completion/completions/rankrun'")


def test_every_option_of_help_is_offered(user, prompt):
    for command in ["rankrun", *(f"rankrun --dialect {dialect}" for dialect in DIALECTS)]:
        assert options_in_help(user, command) <= prompt.offers(f"{command} -")
    commands = rankctl_commands(user)
    assert set(commands) <= prompt.offers("rankctl ")
    for command in commands:
        listed = options_in_help(user, f"rankctl {command}")
        assert prompt.offers(f"rankctl {command} -") == {"--help", *listed}


def test_rankctl_takes_every_option_that_its_help_lists(user):
    for command in rankctl_commands(user):
        options = options_in_help(user, f"rankctl {command}")
        for option in options:  # The first option that is not known is named.
            words = f"{command} {'check' * (command == 'policy')} {option}=1 --no-such-option"
            result = user.run(f"rankctl {words}", 125)
            assert result.says("--no-such-option") or result.says(option, "takes no value") or (
                command == "policy" and result.says(option, "needs"))


@pytest.mark.parametrize("option", ["--bind", "--membind", "--starter", "--transport"])
def test_help_lists_the_values_that_are_offered(user, option):
    line = re.search(f"^  {option} [A-Z]+ +(.*)", user.run("rankrun --help").out, re.MULTILINE)[1]
    row = re.search(f"'{option} 1 text (.*)'", (SHARE / "bash-completion/completions/rankrun").read_text())[1]
    assert set(row.split()) <= set(re.findall(r"\w+", line))


CASES = {
    "rankrun --bind ": "none thread core l3 numa socket",
    "rankrun --bind=so": "--bind=socket",
    "rankrun -n 4 --hosts n1:2,n2:2 --map ": "block cyclic",
    "rankrun --starter s": "sge slurm ssh",
    "rankrun --transport u": "ucx usnic",
    "rankrun --stdin ": "all none",
    "rankrun --dialect ": "mpirun mpiexec srun",
    "rankrun --timeout ": "",
    "rankrun --hostfile f": "file.txt folder",
    "rankrun --hostfile=fi": "--hostfile=file.txt",
    "rankrun --wdir f": "folder",
    "rankrun --unset XDG_DATA_D": "XDG_DATA_DIRS",
    "rankrun --iface l": "lo",
    "rankrun -n 4 --label ./app": "./application",
    "rankrun --env=A=b --hosts n1:2 rankct": "rankctl",
    "rankrun -n 4 ./application fi": "file.txt",
    "rankrun -n 4 ./application --lab": "--lab",
    "rankrun -n 4 rankctl sta": "stacks status",
    "rankrun -n 1 ./application x : -n 3 --wd": "--wdir",
    "rankrun -n 1 ./application : -n 3 ./app": "./application",
    "rankrun -n 1 -- ./application : --wd": "--wd",
    "rankrun --dialect srun --ntasks-per-s": "--ntasks-per-socket",
    "rankrun --dialect=mpirun --mca pml ob1 ./app": "./application",
    "rankctl doctor --starter s": "sge slurm ssh",
    "rankctl doctor --json ./app": "./application",
    "rankctl signal US": "USR1 USR2",
    "rankctl policy ": "check",
    "rankctl policy check -n 2 fi": "file.txt",
    "rankctl policy check --site f": "folder",
    "rankctl policy check -- ./app": "./application",
    "rankctl pool --ppn 2 -- rankrun --bind so": "socket",
}


def test_values_files_and_programs_are_offered_in_their_places(prompt):
    offered = {line: prompt.offers(line) for line in CASES}
    assert offered == {line: set(words.split()) for line, words in CASES.items()}


def test_a_host_is_offered_after_others(prompt):
    assert "n1:2,localhost" in prompt.offers("rankrun --hosts n1:2,localh")


def test_running_jobs_are_offered(user, prompt):
    job = user.start("rankrun sh -c 'echo $RANKRUN_JOB; exec sleep infinity'")
    job.wait_for("\n")
    assert job.out.strip() in prompt.offers("rankctl status ")
    assert job.out.strip() in prompt.offers("rankctl signal USR1 ")
    job.send(signal.SIGTERM)
    job.finish(143)
