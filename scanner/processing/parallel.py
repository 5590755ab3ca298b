"""Share many small array jobs among the processor's cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Job = TypeVar("Job")
_MOST_THREADS = 4  # memory is the limit beyond this


def in_parallel(work: Callable[[Job], None], jobs: Iterable[Job]) -> None:
    # On a busy laptop, BLAS threads that wait for each other take ten times as long over small products.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        list(pool.map(work, jobs))
