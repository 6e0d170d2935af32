"""The measure of how many real launch lines are accepted (tests/launch_lines)."""

import pytest

from launch_lines.__main__ import sort_out
from launch_lines.lines import launch_lines
from launch_lines.slurm_options import SlurmOptions

pytestmark = pytest.mark.release_only


@pytest.mark.parametrize("script, lines", [
    ("# mpirun -n 9 a\necho mpirun\ntime A=1 /opt/bin/mpirun -n 4 \\\r\n  a 'b c' 2>&1 >log &",
     [("mpirun", "-n", "4", "a", "b c")]),
    ('N=8; RUN="srun -n $N"\n$RUN a | tee log', [("srun", "-n", "8", "a")]),
    ("mpiexec $MPI_FLAGS -np $((N * 4)) -bind-to $LEVEL -ppn {{ppn}} a",
     [("mpiexec", "-np", "2", "-bind-to", "core", "-ppn", "2", "a")]),
    ('ip=$(srun -w "$node" hostname)', [("srun", "-w", "2", "hostname")]),
])
def test_launch_lines_are_found_and_filled_in(script, lines):
    assert list(launch_lines(script)) == lines


def test_lines_are_accepted_refused_or_set_aside(tmp_path):
    # In this made-up Slurm, --label takes a value. rankrun then finds another program than it does.
    (tmp_path / "options.c").write_text("".join(
        f"static slurm_cli_opt_t x = {{\n.name = \"{name}\",\n.has_arg = required_argument,\n"
        f".val = '{name[0]}',\n.set_func = f,\n}};\n" for name in ("ntasks", "label")))
    accepted = [("mpirun", "-np", "2", "a"), ("srun", "-n", "2", "--container-image", "i", "a")]
    refused = [("mpirun", "--no-such-option", "a"), ("srun", "--label", "a", "b")]
    set_aside = [("mpirun", "-np", "2"), ("srun", "-z", "a")]
    launches, refusals = sort_out(accepted + refused + set_aside, SlurmOptions(tmp_path / "options.c"))
    assert (launches, list(refusals)) == (accepted + refused, refused)
