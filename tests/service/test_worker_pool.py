"""The queue before each process of results."""

import asyncio
from contextlib import closing

from scanner.models import QueueFull
from scanner.service.worker_pool import MAX_WAITING, WorkerPool


def test_each_request_gets_its_own_answer_and_those_past_the_limit_are_refused():
    async def crowd(pool):
        jobs = (pool.run(abs, -number) for number in range(MAX_WAITING + 1))
        return await asyncio.gather(*jobs, return_exceptions=True), await pool.run(abs, -7)

    with closing(WorkerPool("The test's pool", [], 150)) as pool:
        (*answers, last), afterwards = asyncio.run(crowd(pool))
    assert answers == list(range(MAX_WAITING))
    assert isinstance(last, QueueFull)
    assert afterwards == 7
