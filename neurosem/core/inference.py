"""Ways to run a pretrained network faster."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from neurosem.core.linalg import matmul


class fast_layers(TorchFunctionMode):
    """A context, for inference only, in which a network's linear layers go through `matmul`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and func in (torch.nn.functional.linear, torch.addmm) and args[1].is_cpu:
            if func is torch.addmm:
                return matmul(args[1], args[2]).add_(args[0])
            x, weight, *bias = args
            product = matmul(x.reshape(-1, x.shape[-1]), weight.T).view(*x.shape[:-1], -1)
            return product.add_(bias[0]) if bias and bias[0] is not None else product
        return func(*args, **(kwargs or {}))


@contextmanager
def single_threaded_workers(most: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that splits torch's threads among separate jobs, which then never wait on each other."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        min(threads, most), initializer=torch.set_num_threads, initargs=(max(1, threads // most),)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
