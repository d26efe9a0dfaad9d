"""One run of the GPS-SDR-SIM program, as a stream of samples."""

import io
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from gnsswatch.bench.motion_file import ROWS_PER_S
from gnsswatch.core.arrays import Floats, RawSamples
from gnsswatch.core.errors import ToolError
from gnsswatch.core.geodesy import Position
from gnsswatch.core.gpstime import gps_calendar

_SAMPLE_BYTES = 4
_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    program: str
    rinex: str
    start_gps_s: int
    rate_hz: int
    """A multiple of ten."""
    rows: int
    """Positions, 0.1 s apart. The samples run from the first to the last."""
    antenna: Position | Floats
    """Fixed, or in ECEF and shaped (row, 3)."""

    def blocks(self) -> Generator[RawSamples, None, None]:
        """The program starts at the first block, and is ended when this is closed. Raises `ToolError`."""
        left_bytes = (self.rows - 1) * self.rate_hz // ROWS_PER_S * _SAMPLE_BYTES
        with tempfile.TemporaryFile() as log, ExitStack() as running:
            # Once it writes it has read its files, and they can go: a killed bench then leaves none behind.
            with tempfile.TemporaryDirectory(prefix="gnsswatch-") as folder:
                process = running.enter_context(self._start(Path(folder), log))
                running.callback(process.kill)
                assert isinstance(process.stdout, io.BufferedReader)
                process.stdout.peek(1)
            while left_bytes:
                wanted_bytes = min(left_bytes, _BLOCK_BYTES)
                if len(block := process.stdout.read(wanted_bytes)) < wanted_bytes:
                    raise ToolError(self._failure(process.wait(), log))
                left_bytes -= wanted_bytes
                yield np.frombuffer(block, np.int16)

    def prepared_command(self, folder: Path, *, bits: int, out: str) -> list[str]:
        """Writes the program's input files to the folder in which it is to run."""
        # The program copies file names into short buffers, so they are relative.
        (folder / "sky.nav").write_text(self.rinex)
        if isinstance(antenna := self.antenna, Position):
            place = ["-l", f"{antenna.lat_deg:.12f},{antenna.lon_deg:.12f},{antenna.height_m:.6f}"]
        else:
            place = ["-u", "motion.csv"]
            table = np.column_stack([np.arange(self.rows) / ROWS_PER_S, antenna])
            np.savetxt(folder / "motion.csv", table, "%.6f", ",")
        command = [self.program, "-e", "sky.nav", *place, "-s", str(self.rate_hz), "-b", str(bits), "-o", out]
        command += ["-t", f"{gps_calendar(self.start_gps_s):%Y/%m/%d,%H:%M:%S}"]
        return [*command, "-d", f"{self.rows / ROWS_PER_S:.1f}"]

    def _start(self, folder: Path, log: IO[bytes]) -> "subprocess.Popen[bytes]":
        command = self.prepared_command(folder, bits=16, out="-")
        try:
            # In a session of its own, Ctrl-C reaches it only through us. If we die, its pipe ends it.
            return subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(f"{self.program} cannot be run: {error.strerror}.") from None

    def _failure(self, status: int, log: IO[bytes]) -> str:
        log.seek(0)
        lines = log.read().decode(errors="replace").strip().splitlines() or ["it printed nothing"]
        words = next((line for line in lines if "error" in line.lower()), lines[-1])
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return f"{self.program} {how} before it had made all its samples: {words.strip()[:200]}"
