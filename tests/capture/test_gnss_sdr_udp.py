"""Datagrams are made here byte by byte, from GNSS-SDR's field numbers."""

import math
import socket
import struct

import numpy as np
import pandas as pd
import pytest
from support import free_port, gnsswatch

from gnsswatch import Run
from gnsswatch.capture.gnss_sdr import udp
from gnsswatch.capture.gnss_sdr.messages import read_datagram
from gnsswatch.capture.site import Site
from gnsswatch.core.constants import L1_HZ, L1_WAVELENGTH_M
from gnsswatch.core.records import Epochs
from gnsswatch.monitor.live import supervise
from gnsswatch.monitor.observables_feed import ObservablesFeed
from gnsswatch.monitor.options import MonitorOptions

PRNS = (3, 7, 11, 19, 24, 32)
RATE_HZ = 2_048_000


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    return varint(number << 3) + varint(value) if value else b""


def doppler_hz(prn):
    return 200.0 * (prn - 15)


def datagram(prn, epoch, *, cn0_dbhz=45.0, first_tow_s=1000.0, changes=None):
    """A steady satellite, whose noise has a power of one in a bit's prompt until the C/N0 falls."""
    t_s, stretch = epoch * 0.02, 1 + doppler_hz(prn) / L1_HZ
    sent_s = first_tow_s - 0.07 - prn * 3.1e-4 + t_s * stretch
    bit_ms = round(sent_s * 50) * 20
    bit_sample = (t_s + (bit_ms / 1e3 - sent_s) / stretch) * RATE_HZ
    noise = np.random.default_rng([prn, epoch]).normal(0, math.sqrt(0.5), 2) * 10 ** ((45 - cn0_dbhz) / 20)
    fields = {
        **{1: b"G", 2: b"1C", 3: prn, 4: PRNS.index(prn), 10: RATE_HZ},
        **{11: math.sqrt(10**4.5 * 0.02) + noise[0], 12: noise[1], 13: cn0_dbhz, 14: doppler_hz(prn)},
        **{15: -math.tau * doppler_hz(prn) * t_s, 16: bit_sample % 1, 17: int(bit_sample)},
        **{21: bit_ms % 604_800_000, 23: (first_tow_s + t_s) % 604_800, 24: 1, 25: sent_s % 604_800 * 1e3},
    }
    return field(1, b"".join(field(*pair) for pair in (fields | (changes or {})).items()))


def sky(epochs, **options):
    return [datagram(prn, epoch, **options) for epoch in epochs for prn in PRNS]


class Link:
    """A source on loopback, and what it has yielded."""

    def __init__(self):
        self.address = ("127.0.0.1", free_port(socket.SOCK_DGRAM))
        self.source = udp.open_observables(f"gnss-sdr://127.0.0.1:{self.address[1]}")
        self.items, self.epochs, self.notices = self.source.items(), [], []

    def post(self, datagrams):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for one in datagrams:
                sender.sendto(one, self.address)

    def send(self, datagrams):
        for first in range(0, max(len(datagrams), 1), 50):
            self.post(datagrams[first : first + 50])
            while item := next(self.items):
                self.epochs.append(item) if isinstance(item, Epochs) else self.notices.append(item.text)

    def rows(self):
        names = ["t_s", "PRN", "locked", "lock_epochs", "code_range_m", "CP", "DO", "PD", "PC", "noise_floor"]
        rows = pd.concat(
            [pd.DataFrame(one.channels.ravel()[names]) for one in self.epochs], ignore_index=True
        )
        return rows[rows.PRN > 0].sort_values(["t_s", "PRN"], ignore_index=True)


@pytest.fixture
def link(monkeypatch):
    monkeypatch.setattr(udp, "POLL_S", 0.001)
    monkeypatch.setattr(udp, "STALL_S", math.inf)
    opened = Link()
    with opened.source:
        yield opened


def test_ranges_phases_and_noise_come_out_right_across_the_end_of_a_week(link):
    link.send(sky(range(500, 700), first_tow_s=604_788.0))
    rows = link.rows()
    assert rows.groupby("PRN").size().to_dict() == dict.fromkeys(PRNS, 200)
    assert np.allclose(rows.code_range_m, L1_WAVELENGTH_M * rows.CP, atol=0.2)
    assert np.allclose(rows.dropna().DO, rows.dropna().PRN.map(doppler_hz))
    assert np.allclose(rows.PD, 299_792_458 * (0.07 + rows.PRN * 3.1e-4), atol=20e3)
    assert np.allclose(rows[rows.t_s > 1].noise_floor, 1, atol=0.03)
    assert link.notices == []


def test_repeats_idle_channels_and_a_channel_that_runs_ahead_change_nothing(link):
    link.send(sky(range(500, 900)))
    other = Link()
    idle = field(1, field(1, b"\0") + field(4, 9))
    galileo = datagram(3, 600, changes={1: b"E", 2: b"1B"})
    with other.source:
        other.send(sky(range(500, 510)))
        for first in range(510, 900, 78):
            for prn in PRNS:
                other.send([datagram(prn, epoch) for epoch in range(500, first + 78)] + [idle, galileo])
    pd.testing.assert_frame_equal(other.rows(), link.rows())
    assert other.notices == []


def test_a_short_gap_keeps_the_locks_and_a_long_one_keeps_the_time(link):
    link.send(sky([*range(500, 550), *range(564, 600), *range(1600, 1650)]))
    rows = link.rows().query("PRN == 3")
    assert rows[rows.lock_epochs == 0].t_s.tolist() == pytest.approx([0.02, 22.02])
    assert rows[rows.locked].shape[0] == 50 + 36 + 50


def test_one_wild_sample_count_does_not_move_the_clock_but_a_restart_does(link):
    link.send([*sky(range(9000, 9050)), datagram(3, 10**9), *sky(range(9050, 9100))])
    assert (link.rows().t_s.max(), link.notices) == (pytest.approx(2.0), [])
    link.send(sky(range(400, 450)))
    assert link.rows().t_s.max() == pytest.approx(3.0)
    assert ["restarted" in text for text in link.notices] == [True]


def test_in_a_silence_time_goes_on_without_satellites(link, monkeypatch):
    clock_s = [0.0]
    monkeypatch.setattr(udp, "STALL_S", 2.0)
    monkeypatch.setattr(udp, "steady_s", lambda: clock_s[0])
    link.send(sky(range(500, 550)))
    clock_s[0] = 10.0
    link.send([])
    assert (link.epochs[-1].band["t_s"][-1], link.epochs[-1].channels.size) == (pytest.approx(9.0), 0)
    assert not link.source.link().connected
    link.send(sky(range(1050, 1100)))
    assert link.rows().t_s.max() == pytest.approx(12.0)
    assert [text.split()[:2] for text in link.notices] == [["no", "observables"], ["observables", "are"]]
    assert link.source.link().connected


def test_decimated_observables_name_the_setting(link):
    link.send(sky(range(500, 1000, 5)))
    assert ["decimation_factor=1" in text for text in link.notices] == [True]


@pytest.mark.parametrize(
    "changes", [{3: 33}, {10: 0}, {11: math.nan}, {13: math.inf}, {15: math.nan}, {25: -1.0}, {1: b"\xff"}]
)
def test_impossible_values_are_refused(changes):
    assert len(read_datagram(datagram(3, 500))) == 1
    with pytest.raises(ValueError, match=r"^it"):
        read_datagram(datagram(3, 500, changes=changes))


def test_malformed_datagrams_cost_no_event_and_no_epoch(link, tmp_path):
    rng, whole = np.random.default_rng(0), datagram(3, 500)
    junk = [b"", bytes(60_000), *(whole[:size] for size in range(1, len(whole)))]
    junk += [rng.bytes(size) for size in range(1, 200)] + [datagram(3, 801, changes={13: math.nan})]
    jammed = [one for n in range(400) for one in sky([800 + n], cn0_dbhz=33 + 12 * 0.96**n)]
    stream = sky(range(500, 800)) + jammed[:1200]
    for number, one in enumerate(jammed[1200:]):
        stream += [one, *junk[number : number + 1]]

    def send_more():
        link.post(stream[:6])
        del stream[:6]
        return False

    link.source.duration_s, options = 14.0, MonitorOptions()
    feed = ObservablesFeed(link.source, None, Site(), options)
    summary = supervise(feed, tmp_path / "run", options, [], send_more)
    run = Run(tmp_path / "run")
    assert (summary.status, summary.verdict) == ("complete", "jamming")
    alarm, complaint = run.events()
    assert (alarm.kind, complaint.kind) == ("jamming", "receiver")
    assert 6 < alarm.t_s < 8
    assert "malformed datagram from 127.0.0.1" in complaint.evidence
    assert run.observables().locked.sum() == 700 * len(PRNS)
    assert "C/N0" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--rate", "4M"], "only --duration"),
        (["--record"], "need samples"),
        (["--position", "1,2,3"], "navigation"),
    ],
)
def test_flags_that_cannot_apply_are_refused(flags, words, tmp_path):
    source = f"gnss-sdr://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    done = gnsswatch("monitor", source, *flags, "--out", tmp_path / "run", timeout=60)
    assert (done.returncode, words in done.stderr, (tmp_path / "run").exists()) == (2, True, False)


def test_a_port_in_use_is_named(link):
    with pytest.raises(udp.InputError, match="already in use"):
        udp.open_observables(link.source.name)
