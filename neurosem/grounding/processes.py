"""Several processes, as torchrun starts them. Each takes a share of every batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """This process's device, within the group if there is one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=3))  # the first one evaluates
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if not distributed.is_initialized():
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


def gather(rows: Tensor) -> Tensor:
    """All processes' rows in order. Gradients flow back to each one's own."""
    return rows if place()[1] == 1 else _Gather.apply(rows)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        rank, count = place()
        sizes = torch.zeros(count, dtype=torch.long, device=rows.device)
        sizes[rank] = len(rows)
        distributed.all_reduce(sizes)
        ctx.own = slice(first := int(sizes[:rank].sum()), first + len(rows))
        whole = rows.new_zeros(int(sizes.sum()), *rows.shape[1:])
        whole[ctx.own] = rows
        distributed.all_reduce(whole)
        return whole

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        """Every process has the whole loss, so this sum undoes the mean over their gradients."""
        distributed.all_reduce(total := slope.clone(memory_format=torch.contiguous_format))
        return total[ctx.own]
