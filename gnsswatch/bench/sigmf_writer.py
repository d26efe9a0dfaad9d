"""Writing a simulation as a SigMF recording, with the attack as annotations."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import sigmf

from gnsswatch.bench.scenario import Scenario, Spell
from gnsswatch.bench.simulator import Simulator
from gnsswatch.bench.truth import truth_of
from gnsswatch.capture.sigmf_file import global_fields
from gnsswatch.core.constants import L1_HZ
from gnsswatch.core.errors import InputError
from gnsswatch.core.samples import Datatype


def write_sigmf(scenario: Scenario, out: Path, progress: Callable[[float], None] | None = None) -> Path:
    """Returns the metadata's path. Never overwrites, and leaves nothing behind when it fails."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name, such as {out / 'sky'}.")
    if out.suffix.lower() in (".sigmf", ".sigmf-meta", ".sigmf-data"):
        out = out.with_suffix("")
    meta_path, data_path = Path(f"{out}.sigmf-meta"), Path(f"{out}.sigmf-data")
    for path in (meta_path, data_path):
        if path.exists():
            raise InputError(f"{path} already exists. Choose another --out.")
    simulator = Simulator(scenario)
    datatype, rate_hz = simulator.sample_format.datatype, simulator.sample_format.sample_rate_hz
    if datatype is Datatype.CI1:
        raise InputError('SigMF has no packed bits. Use format = "ci8" with bits = 1.')
    data_path.parent.mkdir(parents=True, exist_ok=True)
    stream, sample_count = data_path.open("xb"), 0
    try:
        with stream:
            for block in simulator.blocks():
                stream.write(block.astype(datatype.numpy_name, copy=False).data)
                sample_count += block.size // datatype.components
                if progress:
                    progress(sample_count / rate_hz)
        _metadata(simulator, sample_count).tofile(meta_path)
    except BaseException as error:
        data_path.unlink()
        meta_path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = error.filename or str(data_path)
        raise
    return meta_path


def _metadata(simulator: Simulator, sample_count: int) -> sigmf.SigMFFile:
    scenario, sample_format = simulator.scenario, simulator.sample_format
    recording = sigmf.SigMFFile(
        global_info=global_fields(sample_format, f"Simulated GPS L1 C/A. {scenario.description}".strip())
        | {"gnsswatch:scenario": msgspec.json.decode(msgspec.json.encode(scenario))}
    )
    opening = {
        "core:frequency": L1_HZ - sample_format.if_hz,
        "core:datetime": f"{simulator.first_sample_utc:%Y-%m-%dT%H:%M:%S}Z",
    }
    recording.add_capture(0, opening)

    def annotate(spell: Spell, label: str, comment: str) -> None:
        begin, end = (_file_sample(scenario, t_s, sample_count) for t_s in (spell.start_s, spell.end_s))
        if begin < end:
            recording.add_annotation(begin, end - begin, {"core:label": label, "core:comment": comment})

    if attack := scenario.attack:
        targets = "PRN " + ", ".join(map(str, attack.prns)) if attack.prns else "every satellite"
        annotate(
            attack, "spoofing", f"{attack.signal_class.label}, {attack.advantage_db:+g} dB, on {targets}"
        )
    if jammer := scenario.jammer:
        label = "interference" if truth_of(scenario).jamming_s is None else "jamming"
        annotate(jammer, label, f"{jammer.kind}, {jammer.over_noise_db:+g} dB over the noise")
    return recording


def _file_sample(scenario: Scenario, t_s: float, sample_count: int) -> int:
    t_s = min(t_s, scenario.duration_s)
    return min(
        max(round((t_s - scenario.lost_before_s(t_s)) * scenario.front_end.sample_rate_hz), 0), sample_count
    )
