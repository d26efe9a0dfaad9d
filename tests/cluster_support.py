"""A real Dask scheduler and its workers, as processes on loopback."""

import json
import os
import subprocess
import sys
import time

import distributed

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def wait_until(condition, patience_s=120):
    deadline_s = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return found


class Cluster:
    def __init__(self, folder):
        self._folder, self.workers = folder, []
        card = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", card)
        try:
            wait_until(lambda: card.exists() and card.read_text().endswith("}"))
            self.address = json.loads(card.read_text())["address"]
        except BaseException:
            self.close()
            raise

    def add_worker(self, first_on_path=None):
        flags = "--nthreads", "1", "--no-nanny", "--local-directory", self._folder
        self.workers.append(self._start("worker", self.address, *flags, first_on_path=first_on_path))

    def staff(self, count):
        """Have just so many workers, all known to the scheduler."""
        while len(self.workers) > count:
            self.kill(self.workers[-1])
        while len(self.workers) < count:
            self.add_worker()
        with distributed.Client(self.address, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == count)

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self.workers.remove(worker)

    def close(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, role, *flags, first_on_path=None):
        path = os.pathsep.join(map(str, filter(None, [first_on_path, os.environ.get("PYTHONPATH")])))
        with (self._folder / f"{role}.log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "dask", role, *LOOPBACK, *flags],
                cwd=self._folder,
                env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )
