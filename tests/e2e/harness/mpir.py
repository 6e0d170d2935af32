"""A gdb script that plays a parallel debugger, for a job of two ranks."""

from programs import require_command

from .site import Site

DESCRIBE_RANK = "echo $(hostname) $PWD/app $$ > rank.$rank"
PRINT_TABLE = """
    set $i = 0
    while $i < MPIR_proctable_size
      printf "entry %s %s %d\\n", MPIR_proctable[$i].host_name, MPIR_proctable[$i].executable_name, \\
        MPIR_proctable[$i].pid
      set $i = $i + 1
    end
"""
# The pause lets a rank that is wrongly free leave its file.
RUN_TO_BREAKPOINT = """
    set startup-with-shell off
    starti
    set var MPIR_being_debugged = 1
    break MPIR_Breakpoint
    continue
    printf "state %d\\n", MPIR_debug_state
    shell sleep 0.2; ls
"""


def table_in(text: str) -> list[list[str]]:
    return [line.split()[1:] for line in text.splitlines() if line.startswith("entry ")]


def ranks_in(site: Site) -> list[list[str]]:
    return [site.read(f"rank.{rank}").split() for rank in range(2)]


def check_launch_by_tool(site: Site, launcher: str) -> None:
    """The tool gets the right table before any rank has run, and the job then succeeds."""
    site.script(DESCRIBE_RANK)
    site.write("tool", RUN_TO_BREAKPOINT + PRINT_TABLE + "    continue\n")
    shown = site.run(f"{require_command('gdb')} -batch -x tool --args {launcher} ./app").out
    assert "state 1" in shown and "rank.0" not in shown and "exited normally" in shown, shown
    assert table_in(shown) == ranks_in(site), shown
