"""Running GNSS-SDR on a file, as a peer to compare with."""

import re
from collections.abc import Sequence
from pathlib import Path

from gnsswatch.bench.processes import run_timed
from gnsswatch.bench.receiver_run import Fix, ReceiverRun
from gnsswatch.core.geodesy import Position
from gnsswatch.core.samples import Datatype

_ITEM_TYPES = {Datatype.CI8: "ibyte", Datatype.CI16_LE: "ishort"}
_FIX = re.compile(
    r"using (\d+) observations is Lat = (\S+) \[deg\], Long = (\S+) \[deg\], Height = (\S+) \[m\]"
)


def _configuration(samples_name: str, datatype: Datatype, rate_hz: float, prns: Sequence[int]) -> str:
    """As light as it can be while it fixes: it is told the PRNs, uses three taps, and writes no file."""
    settings = {
        "GNSS-SDR.internal_fs_sps": round(rate_hz),
        "SignalSource.implementation": "File_Signal_Source",
        "SignalSource.filename": samples_name,
        "SignalSource.item_type": _ITEM_TYPES[datatype],
        "SignalSource.sampling_frequency": round(rate_hz),
        "SignalConditioner.implementation": "Signal_Conditioner",
        "DataTypeAdapter.implementation": f"{_ITEM_TYPES[datatype].title()}_To_Complex",
        "InputFilter.implementation": "Pass_Through",
        "Resampler.implementation": "Pass_Through",
        "Channels_1C.count": len(prns),
        "Channels.in_acquisition": len(prns),
        **{f"Channel{channel}.satellite": prn for channel, prn in enumerate(prns)},
        "Acquisition_1C.implementation": "GPS_L1_CA_PCPS_Acquisition",
        "Acquisition_1C.coherent_integration_time_ms": 2,
        "Acquisition_1C.pfa": 0.001,
        "Acquisition_1C.doppler_max": 5000,
        "Acquisition_1C.doppler_step": 125,
        "Acquisition_1C.blocking": "true",
        "Tracking_1C.implementation": "GPS_L1_CA_DLL_PLL_Tracking",
        "Tracking_1C.pll_bw_hz": 35,
        "Tracking_1C.dll_bw_hz": 1,
        "TelemetryDecoder_1C.implementation": "GPS_L1_CA_Telemetry_Decoder",
        "Observables.implementation": "Hybrid_Observables",
        "PVT.implementation": "RTKLIB_PVT",
        "PVT.positioning_mode": "Single",
        "PVT.iono_model": "Broadcast",
        "PVT.trop_model": "Saastamoinen",
        "PVT.elevation_mask": 5,
        "PVT.output_rate_ms": 1000,
        "PVT.display_rate_ms": 1000,
        "PVT.output_enabled": "false",
    }
    return "[GNSS-SDR]\n" + "".join(f"{key}={value}\n" for key, value in settings.items())


def run_gnss_sdr(
    program: str, samples: Path, rate_hz: float, prns: Sequence[int], datatype: Datatype = Datatype.CI8
) -> ReceiverRun:
    """`samples` is `ci8` or `ci16_le`. The configuration and the logs go beside it."""
    folder = samples.parent
    (folder / "gnss-sdr.conf").write_text(_configuration(samples.name, datatype, rate_hz, prns))
    version = run_timed([program, "--version"], folder).last_words.split()[-1]
    process = run_timed([program, "--config_file=gnss-sdr.conf", "--log_dir=."], folder)
    fixes = [Fix(int(count), Position(*map(float, place))) for count, *place in _FIX.findall(process.output)]
    return ReceiverRun.from_fixes(f"GNSS-SDR {version}", process, fixes)
