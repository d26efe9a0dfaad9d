"""What `make test-arm` checks in an aarch64 Python. Its name keeps it out of the ordinary tests."""

import os
import platform
import re
from collections import Counter
from pathlib import Path

import pytest

from gnsswatch import RecordingOptions, Run, acquire, open_recording, replay
from gnsswatch.receiver.correlator import correlate_each_period

NATIVE_RUNS = Path(os.environ["GNSSWATCH_NATIVE_RUNS"])
# Multiply-adds of floats or integers, in a register of several lanes such as v3.4s.
VECTOR_MULTIPLY_ADD = re.compile(
    r"^\s*(fml[as]|ml[as]|[su]ml[as]l2?|[su]dot)\s+v\d+\.\d+[bhsd]\b", re.MULTILINE
)


def assembly_of(kernel):
    """numba cannot show the code that it took from its cache, so the text is kept beside that."""
    kept = Path(kernel.stats.cache_path) / f"{kernel.__name__}.s"
    if not kept.exists():
        if kernel.stats.cache_hits:
            kernel.recompile()
        assert kernel.signatures, "nothing has called the kernel"
        kept.write_text("\n".join(kernel.inspect_asm().values()))
    return kept.read_text()


def test_the_correlator_is_neon_code():
    assert platform.machine() == "aarch64"
    assert acquire(open_recording(NATIVE_RUNS / "authentic", RecordingOptions(duration_s=0.2)))
    found = Counter(VECTOR_MULTIPLY_ADD.findall(assembly_of(correlate_each_period)))
    print(f"Vector multiply-adds in the correlator: {dict(found)}")
    assert found


@pytest.mark.parametrize("verdict", ["authentic", "spoofing"])
def test_a_replay_ends_as_the_native_one(verdict, tmp_path):
    replay(open_recording(NATIVE_RUNS / verdict), tmp_path, threads=1, report=False)
    emulated, native = Run(tmp_path), Run(NATIVE_RUNS / f"{verdict}.native")
    print(f"Native:  {native.summary.message}\naarch64: {emulated.summary.message}")
    assert emulated.summary.verdict == native.summary.verdict == verdict
    assert emulated.summary.satellites == native.summary.satellites
    assert [event.kind for event in emulated.events()] == [event.kind for event in native.events()]
    assert emulated.summary.first_alarm_s == pytest.approx(native.summary.first_alarm_s, abs=0.1)
    # Sums are rounded in another order, so the values are close and not equal.
    cn0s_dbhz = [run.observables().groupby("PRN").CN0.median().to_dict() for run in (emulated, native)]
    assert cn0s_dbhz[0] == pytest.approx(cn0s_dbhz[1], abs=0.1)
