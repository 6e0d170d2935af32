"""Real PyTorch, Lightning and LAMMPS, with torchrun as the oracle."""

import json
import re
import signal

import pytest

from harness.batch import SlurmJob
from harness.frameworks import installed
from harness.manual import documented
from programs import SOURCES, require_command

pytestmark = [pytest.mark.frameworks, pytest.mark.release_only]

TRAIN = SOURCES / "ddp_train.py"


@pytest.fixture
def torch(head):
    head.environment["PATH"] += f":{installed('pytorch').parent}"
    head.environment |= {"GLOO_SOCKET_IFNAME": "eth0", "TMPDIR": str(head.directory)}
    return head


def test_ranks_get_every_variable_that_torchrun_sets(torch):
    def variables(command):
        return dict(line.split("=", 1) for line in torch.run(command).out.splitlines() if "=" in line)

    torch.script("((RANK == 1)) && env; true")
    theirs = variables("torchrun --standalone --nproc-per-node 2 --no-python ./app")
    ours = variables("rankrun -n 2 --rank-vars torch ./app")
    added = set(theirs) - set(variables("env")) - {"KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "LC_CTYPE",
                                                   "TORCHELASTIC_SIGNALS_TO_HANDLE"}
    assert added - set(ours) == set()
    assert {name for name in added if ours[name] != theirs[name]} == {
        "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE",
        "TORCHELASTIC_USE_AGENT_STORE"}


def test_training_outlives_a_rank_and_a_host_with_the_same_loss(torch, cluster):
    launch = ("rankrun --hosts n[1-3] --spares 1 --restarts 3 --lost-timeout 3 --rank-vars torch "
              f"python {TRAIN}")
    calm = re.search("from step 0(.*)", torch.run(f"{launch} && rm checkpoint.pt").out)[1]
    job = torch.start(f"env PAUSES='4 8' {launch}")
    job.wait_for("paused in attempt 0", 2)
    next(rank for rank in torch.processes("python") if rank.host == "n2").send(signal.SIGKILL)
    job.wait_for("paused in attempt 1", 2)
    cluster.cut("n1")
    result = job.finish()
    assert f"from step 6{calm}" in result.lines
    assert result.says("rank 1", "n3 takes the place of n1")


@pytest.mark.parametrize("decorator", ["@record", ""])
def test_the_rank_that_raised_is_named_although_its_peer_exits_first(torch, decorator):
    torch.write("train.py", f"""
        import atexit, time, torch, torch.distributed as dist
        from torch.distributed.elastic.multiprocessing.errors import record
        {decorator}
        def main():
            dist.init_process_group("gloo")
            dist.barrier()
            if dist.get_rank() == 1:
                atexit.register(time.sleep, 1000)
                atexit.register(dist.destroy_process_group)
                raise ValueError("a bad batch")
            dist.all_reduce(torch.ones(1))
        main()
    """)
    result = torch.run("rankrun --hosts n1,n2 --rank-vars torch --report report.json python train.py", 1)
    assert "rankrun: rank 1 on n2 raised ValueError: a bad batch" in result.err
    cause = json.loads(torch.read("report.json"))["first_cause"]
    assert (cause["rank"], cause["host"], cause["exception"]) == (1, "n2", "ValueError: a bad batch")


def test_lightning_runs_from_the_documented_script(slurm, torch):
    torch.write("train.py", """
        import lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 1)
            def training_step(self, batch):
                return self.layer(batch).square().mean()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
        trainer = lightning.Trainer(accelerator="cpu", devices=2, num_nodes=2, strategy="ddp", max_steps=2,
                                    logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 2)))
        print(f"trained {trainer.global_rank} of {trainer.world_size}\\n", end="")
    """)
    job = SlurmJob(torch, "", documented("torch python train.py").text).finish()
    assert job.lines_with("trained") == [f"trained {rank} of 4" for rank in range(4)]


def test_lammps_resumes_from_its_restart_file_with_the_same_result(head, cluster):
    head.write("melt.in", """
        if "$(is_file(melt.restart))" then "read_restart melt.restart" else &
            "lattice fcc 0.8442" "region box block 0 5 0 5 0 5" "create_box 1 box" "create_atoms 1 box" &
            "mass 1 1.0" "velocity all create 3.0 87287 loop geom" &
            "pair_style lj/cut 2.5" "pair_coeff 1 1 1 1"
        fix 1 all nve
        neigh_modify every 1 delay 0 check yes
        label again
        run 20 post no
        write_restart melt.restart
        print "at step $(step)"
        shell ./pause $(step)
        if "$(step) < 60" then "jump SELF again"
        run 0 post no
        print "energy $(etotal:%.8f)"
    """)
    head.script('[[ $1 != $((RANKRUN_ATTEMPT * 20 + 20)) || $1 == 60 || ! $PAUSE ]] && exit\n'
                'echo "paused at $1"; exec sleep infinity', "pause")
    launch = ("rankrun --hosts n[1-3] --spares 1 --restarts 3 --lost-timeout 2 --fast-start "
              f"{require_command('lmp')} -in melt.in -log none")
    [calm] = [line for line in head.run(f"{launch} && rm melt.restart").lines if line.startswith("energy")]
    job = head.start(f"env PAUSE=yes {launch}")
    job.wait_for("paused at 20")
    next(rank for rank in head.processes("lmp") if rank.host == "n2").send(signal.SIGKILL)
    job.wait_for("paused at 40")
    cluster.cut("n2")
    result = job.finish()
    assert calm in result.lines and result.says("restart 2 of 3")
