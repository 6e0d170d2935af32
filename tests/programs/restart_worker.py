"""A PyTorch worker whose restart bench/ times. It leaves notes in its working directory.

Once the file "fault" exists, a new worker only notes when it started, so that none delays another.
"""

import os
import time

started = time.monotonic()
rank = os.environ["RANK"]


def note(name: str, text: object) -> None:
    with open(f"{name}.{rank}", "a") as file:
        print(text, file=file)


if os.path.exists("fault"):
    note("restarted", started)
    time.sleep(1000)
else:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    dist.barrier()
    note("training", os.getpid())
    while True:
        dist.all_reduce(torch.ones(1))
        time.sleep(0.05)
