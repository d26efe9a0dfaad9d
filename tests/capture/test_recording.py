import json
import struct
from datetime import UTC, datetime

import numpy as np
import pytest
import sigmf
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from gnsswatch import InputError, RecordingOptions, open_recording
from gnsswatch.capture.histogram import likely_cause_of_silence
from gnsswatch.capture.options import PRESETS, parse_hz
from gnsswatch.core.samples import Datatype, SampleFormat

NOISE = np.random.default_rng(0).normal(0, 20, 1_000_000).clip(-127, 127).round()


def read(path, **options):
    return np.concatenate(list(open_recording(path, RecordingOptions(**options)).blocks()))


def save(path, values, dtype):
    values.astype(dtype).tofile(path)
    return path


def save_sigmf(folder, capture=None, **fields):
    metadata = {
        "global": {"core:datatype": "ci8", "core:sample_rate": 4e6, "core:version": "1.0.0"}
        | {f"core:{name}": value for name, value in fields.items()},
        "captures": [{"core:sample_start": 0, "core:frequency": 1575.42e6} | (capture or {})],
        "annotations": [],
    }
    save(folder / "a.b.sigmf-data", NOISE, "i1")
    (folder / "a.b.sigmf-meta").write_text(json.dumps(metadata))
    return folder / "a.b.sigmf-meta"


@pytest.mark.parametrize("datatype", [datatype for datatype in Datatype if datatype != "ci1"])
def test_any_stretch_of_any_format_and_a_cut_off_sample_is_dropped(tmp_path, datatype):
    values = NOISE + (2 ** (datatype.component_bits - 1) if datatype[1] == "u" else 0)
    path = save(tmp_path / "raw", values, datatype.numpy_name)
    with path.open("ab") as stream:
        stream.write(b"\1" * (datatype.components * datatype.component_bits // 8 - 1))
    options = {"format": datatype.upper(), "rate_hz": 2e6, "if_hz": 0 if datatype[0] == "c" else 5e5}
    if datatype[0] == "r":
        options |= {"rate_hz": 4e6, "if_hz": 1e6}
    assert_array_equal(read(path, **options), values)
    for first, count in np.random.default_rng(1).integers(1, 490_000, (3, 2)):
        part = read(
            path, start_s=first / options["rate_hz"], duration_s=count / options["rate_hz"], **options
        )
        assert_array_equal(part, values[first * datatype.components :][: count * datatype.components])


@pytest.mark.parametrize("first", range(6))
def test_packed_bits_come_top_bit_first(tmp_path, first):
    (tmp_path / "bits").write_bytes(bytes([0b10110000, 0b00011101]))
    expected = [1, -1, 1, 1, -1, -1, -1, -1, -1, -1, -1, 1, 1, 1, -1, 1]
    assert (
        read(tmp_path / "bits", format="ci1", rate_hz=2e6, start_s=first / 2e6).tolist()
        == expected[2 * first :]
    )


@pytest.mark.parametrize("text", ["2048000", "2.048e6", "2.048M", "2.048 MHz", "2048k", " 2.048Msps"])
def test_spellings_of_a_rate(text):
    assert parse_hz(text) == 2_048_000


@pytest.mark.parametrize("text", ["2,048M", "fast", "nan", ""])
def test_what_is_not_a_rate(text):
    with pytest.raises(InputError, match="not a frequency"):
        parse_hz(text)


def test_flags_override_a_preset(tmp_path):
    path = save(tmp_path / "raw", NOISE, "i1")
    assert set(PRESETS) == {"texbat", "oakbat", "fgi", "gps-sdr-sim", "rtlsdr", "hackrf"}
    opened = open_recording(path, RecordingOptions(preset="FGI", rate_hz=27e6))
    assert opened.sample_format == SampleFormat(datatype=Datatype.RI8, sample_rate_hz=27e6, if_hz=6.39e6)


@pytest.mark.parametrize("name", ["a.b", "a.b.sigmf-meta", "a.b.sigmf-data", "packed.sigmf"])
def test_sigmf_by_any_of_its_names(tmp_path, name):
    metadata = save_sigmf(tmp_path, {"core:frequency": 1575e6, "core:datetime": "2021-03-04T05:06:07.25Z"})
    sigmf.fromfile(metadata).archive(tmp_path / "packed.sigmf")
    opened = open_recording(tmp_path / name, RecordingOptions(rate_hz=4e6))
    assert opened.sample_format == SampleFormat(datatype=Datatype.CI8, sample_rate_hz=4e6, if_hz=420e3)
    assert opened.first_sample_utc == datetime(2021, 3, 4, 5, 6, 7, 250_000, UTC)
    assert_array_equal(read(tmp_path / name), NOISE)


def test_sigmf_with_a_header_and_a_cut_off_sample(tmp_path):
    path = save_sigmf(tmp_path, {"core:header_bytes": 6}, dataset="capture.bin")
    (tmp_path / "a.b.sigmf-data").unlink()
    (tmp_path / "capture.bin").write_bytes(b"HEADER" + NOISE.astype("i1").tobytes() + b"\1")
    assert_array_equal(read(path), NOISE)


@pytest.mark.parametrize(
    ("capture", "fields", "options", "words"),
    [
        ({}, {}, {"rate_hz": 2e6}, "gives the rate as 4000000 Hz, but the options say 2000000 Hz"),
        ({}, {}, {"format": "cu8"}, "gives the format as ci8"),
        ({}, {}, {"if_hz": 1e5}, "gives the IF as 0 Hz"),
        ({}, {}, {"preset": "texbat"}, "gives the format as ci8"),
        ({"core:frequency": 1227.6e6}, {}, {}, "1227.6 MHz.*do not cover L1"),
        ({"core:frequency": 1573.5e6}, {}, {}, "does not cover"),
        ({"core:datetime": "yesterday"}, {}, {}, "not valid SigMF"),
        ({}, {"num_channels": 2}, {}, "interleaves 2 channels"),
        ({}, {"datatype": "ci12"}, {}, "Unknown sample format"),
        ({}, {"sample_rate": 1e6}, {}, "outside the supported"),
    ],
)
def test_sigmf_that_cannot_be_used(tmp_path, capture, fields, options, words):
    with pytest.raises(InputError, match=words):
        read(save_sigmf(tmp_path, capture, **fields), **options)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [("WAV", "PCM_U8"), ("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("WAV", "FLOAT")],
)
def test_wav_files(tmp_path, container, subtype):
    path = tmp_path / "baseband_1575000000Hz_12-00-00_01-02-2024.WAV"
    soundfile.write(path, NOISE.reshape(-1, 2) / 128, 2_400_000, subtype, format=container)
    assert open_recording(path).sample_format.if_hz == 420e3
    values = read(path, start_s=0.01).astype(float)
    values -= 128 * (subtype == "PCM_U8")
    assert_allclose(values / values.std(), NOISE[48_000:] / NOISE[48_000:].std(), atol=1e-3)


@pytest.mark.parametrize(
    "stated_bytes",
    [NOISE.size * 2, 0, 40_000, 0xFFFFFFFF],
    ids=["closed", "never closed", "wrapped", "streamed"],
)
def test_wav_with_the_auxi_chunk_of_sdr_programs(tmp_path, stated_bytes):
    auxi = struct.pack("<8H8HI", 2023, 5, 1, 22, 10, 30, 15, 0, *[0] * 8, 1_575_500_000).ljust(68, b"\0")
    body = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 2, 2_048_000, 8_192_000, 4, 16)
    body += b"auxi" + struct.pack("<I", len(auxi)) + auxi + b"data" + struct.pack("<I", stated_bytes)
    riff_bytes = min(len(body) + stated_bytes, 0xFFFFFFFF)
    (tmp_path / "iq.wav").write_bytes(
        b"RIFF" + struct.pack("<I", riff_bytes) + body + NOISE.astype("<i2").tobytes()
    )
    opened = open_recording(tmp_path / "iq.wav")
    assert opened.sample_format.if_hz == -80e3
    assert opened.first_sample_utc == datetime(2023, 5, 22, 10, 30, 15, tzinfo=UTC)
    assert_array_equal(read(tmp_path / "iq.wav"), NOISE)


@pytest.mark.parametrize("sigma", [1.5, 10, 45])
def test_signed_and_unsigned_are_not_confused(tmp_path, sigma):
    values = np.floor(NOISE * sigma / 20).clip(-128, 127)
    with pytest.raises(InputError, match=r"average 12[78]\.\d as cu8.*Try --format cu8"):
        read(save(tmp_path / "unsigned", values + 128, "u1"), format="ci8", rate_hz=2e6)
    with pytest.raises(InputError, match="Try --format ci8"):
        read(save(tmp_path / "signed", values, "i1"), format="cu8", rate_hz=2e6)


@pytest.mark.parametrize(
    "values",
    [
        np.sign(NOISE + 0.1) * 127,
        np.sign(NOISE + 0.1) * 100,
        (NOISE * 30).clip(-128, 127),
        120 * np.sin(np.arange(1e5)),
    ],
    ids=["one bit at the rails", "one bit", "clipped", "a tone"],
)
def test_extreme_but_sound_samples_are_accepted(tmp_path, values):
    assert read(save(tmp_path / "raw", values, "i1"), format="ci8", rate_hz=2e6).size == values.size


def test_nan_is_named_with_its_place(tmp_path):
    values = NOISE.copy()
    values[900_001] = np.nan
    with pytest.raises(InputError, match=r"sample 450000 \(at 0.225 s\) is NaN"):
        read(save(tmp_path / "raw", values, "f4"), format="cf32_le", rate_hz=2e6)


@pytest.mark.parametrize(
    ("written", "read_as", "words"),
    [
        ("<i2", "ci8", "Try --format ci16_le"),
        ("i1", "ci16_le", "Try --format ci8"),
        ("u1", "ci16_le", "Try --format cu8"),
        ("<f4", "ci16_le", "Try --format cf32_le"),
        ("<i2", "ci16_le", "antenna"),
        ("i1", "ci8", "antenna"),
        ("<f4", "cf32_le", "antenna"),
    ],
)
def test_silence_is_blamed_on_the_width_only_when_it_is_wrong(written, read_as, words):
    block = (NOISE + 128 * (written == "u1")).astype(written).view(Datatype(read_as).numpy_name)
    assert words in likely_cause_of_silence(
        block, SampleFormat(datatype=Datatype(read_as), sample_rate_hz=2e6)
    )
