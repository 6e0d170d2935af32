"""Trains with DDP, and resumes from its checkpoint. Attempt N hangs at the Nth step listed in $PAUSES."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 12
CHECKPOINT = Path("checkpoint.pt")

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
first = 0
if CHECKPOINT.exists():
    first, weights, state = torch.load(CHECKPOINT)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)

pauses = os.environ.get("PAUSES", "").split()
attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
for step in range(first, STEPS):
    if pauses[attempt:attempt + 1] == [str(step)]:
        os.write(1, f"paused in attempt {attempt}\n".encode())
        time.sleep(3600)
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(step * 100 + dist.get_rank()))
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if dist.get_rank() == 0 and step % 3 == 2:
        torch.save((step + 1, model.state_dict(), optimizer.state_dict()), "draft.pt")
        Path("draft.pt").replace(CHECKPOINT)

if dist.get_rank() == 0:
    print(f"from step {first}, loss {loss.item()!r}")
dist.destroy_process_group()
