"""The queue before each process of results."""

import asyncio
import threading
from contextlib import closing

from scanner.service.errors import QueueFull
from scanner.web.lanes import MAX_WAITING, Lane


def test_each_request_gets_its_own_answer_and_those_past_the_limit_are_refused():
    async def crowd(lane):
        jobs = (lane.run(abs, -number) for number in range(MAX_WAITING + 1))
        return await asyncio.gather(*jobs, return_exceptions=True), await lane.run(abs, -7)

    with closing(Lane("The test's lane", [], 150, threading.Event())) as lane:
        (*answers, last), afterwards = asyncio.run(crowd(lane))
    assert answers == list(range(MAX_WAITING))
    assert isinstance(last, QueueFull)
    assert afterwards == 7
