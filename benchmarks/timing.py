"""What the benchmarks share. Import it first: it lets OpenBLAS pick its own best kernels."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def timed[T](work: Callable[[], T], repeats: int = 3, patience: float = 20) -> tuple[float, T]:
    """The best time of ``repeats`` calls, and the result. Repeats stop after ``patience`` s."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < patience):
        time.sleep(0.2)  # lets the last library's threads go to sleep
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def row(cells: Sequence[object]) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    row(cells)
    row(["---"] * len(cells))


def peak_memory() -> float:
    """This process's largest resident size so far, in GB. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def alone[T](work: Callable[..., T], *arguments: object) -> T:
    """Call ``work`` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()
