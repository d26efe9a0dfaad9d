import itertools
import multiprocessing
import os
import time

import pytest

from gnsswatch.core.errors import ToolError
from gnsswatch.jobs.parallel import run_jobs


@pytest.mark.parametrize("warm_up", [None, os.getpid])
def test_every_job_comes_back_with_its_result(warm_up):
    assert dict(run_jobs(abs, range(-9, 0), workers=2, warm_up=warm_up)) == {-n: n for n in range(1, 10)}


def test_closing_ends_the_workers_in_the_middle_of_endless_jobs():
    results = run_jobs(time.sleep, itertools.chain([0], itertools.repeat(600)), workers=2)
    assert next(results) == (0, None)
    results.close()
    assert not multiprocessing.active_children()


def test_an_error_comes_through_and_a_dead_worker_is_named():
    with pytest.raises(ValueError, match="seven"):
        list(run_jobs(int, ["7", "seven"], workers=1))
    with pytest.raises(ToolError, match="worker process died"):
        list(run_jobs(os._exit, [1], workers=1))
