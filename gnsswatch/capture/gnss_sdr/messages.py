"""The protobuf message that GNSS-SDR's `Monitor` block sends, as far as it is used here."""

import functools
import math
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from gnsswatch.core.constants import EPOCH_S, PRN_COUNT, WEEK_S
from gnsswatch.core.gpstime import wrap_week_s
from gnsswatch.core.samples import MAX_RATE_HZ

_Field = descriptor_pb2.FieldDescriptorProto

_SYNCHRO_FIELDS = {
    "system": (1, _Field.TYPE_STRING),
    "signal": (2, _Field.TYPE_STRING),
    "prn": (3, _Field.TYPE_UINT32),
    "channel_id": (4, _Field.TYPE_INT32),
    "fs": (10, _Field.TYPE_INT64),
    "prompt_i": (11, _Field.TYPE_DOUBLE),
    "prompt_q": (12, _Field.TYPE_DOUBLE),
    "cn0_db_hz": (13, _Field.TYPE_DOUBLE),
    "carrier_doppler_hz": (14, _Field.TYPE_DOUBLE),
    "carrier_phase_rads": (15, _Field.TYPE_DOUBLE),
    "code_phase_samples": (16, _Field.TYPE_DOUBLE),
    "tracking_sample_counter": (17, _Field.TYPE_UINT64),
    "tow_at_current_symbol_ms": (21, _Field.TYPE_UINT32),
    "rx_time": (23, _Field.TYPE_DOUBLE),
    "flag_valid_pseudorange": (24, _Field.TYPE_BOOL),
    "interp_tow_ms": (25, _Field.TYPE_DOUBLE),
}
_LIMITS = {
    "prn": (1, PRN_COUNT),
    "channel_id": (0, 1e4),
    "fs": (1e6, MAX_RATE_HZ),
    "prompt_i": (-1e18, 1e18),
    "prompt_q": (-1e18, 1e18),
    "cn0_db_hz": (-100, 120),
    "carrier_doppler_hz": (-1e7, 1e7),
    "carrier_phase_rads": (-1e15, 1e15),
    "code_phase_samples": (-1e6, 1e6),
    "rx_time": (0, 2 * WEEK_S),
    "interp_tow_ms": (0, 2e3 * WEEK_S),
}


@functools.cache
def observables_message() -> Any:
    """The class of `Observables`. Made here, it suits every protobuf release, as generated code does not."""
    schema = descriptor_pb2.FileDescriptorProto(name="gnss_synchro.proto", syntax="proto3")
    synchro = schema.message_type.add(name="GnssSynchro")
    for name, (number, kind) in _SYNCHRO_FIELDS.items():
        synchro.field.add(name=name, number=number, type=kind, label=_Field.LABEL_OPTIONAL)
    schema.message_type.add(name="Observables").field.add(
        name="observable",
        number=1,
        type=_Field.TYPE_MESSAGE,
        type_name="GnssSynchro",
        label=_Field.LABEL_REPEATED,
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Observables"))


class Reading(NamedTuple):
    """One satellite in one epoch."""

    rate_hz: int
    epoch: int
    """Counted from GNSS-SDR's first sample."""
    prn: int
    channel: int
    values: tuple[float, ...]
    """The fields of a `MEASUREMENT` after `lock`."""


def read_datagram(datagram: bytes) -> list[Reading]:
    """Its GPS L1 C/A measurements. Raises `ValueError` for one that GNSS-SDR cannot have sent."""
    try:
        observables = observables_message().FromString(datagram).observable
    except DecodeError:
        raise ValueError("it is not a protobuf message of GNSS-SDR") from None
    if not observables:
        raise ValueError("it holds no observables")
    return [
        _reading(one)
        for one in observables
        if one.flag_valid_pseudorange and (one.system, one.signal) == ("G", "1C")
    ]


def _reading(one: Any) -> Reading:
    for name, (least, most) in _LIMITS.items():
        if not least <= getattr(one, name) <= most:
            raise ValueError(f"its {name} is {getattr(one, name):g}")
    # `rx_time` jumps whenever GNSS-SDR sets its clock, so the epoch is found on the sample clock: from the
    # nearest data bit's sample, and how far the time of transmission was interpolated from there.
    tow_s = one.interp_tow_ms / 1e3
    bit_s = (one.tracking_sample_counter + one.code_phase_samples) / one.fs
    step_s = round(one.fs * EPOCH_S) / one.fs
    epoch = round((bit_s + wrap_week_s(tow_s - one.tow_at_current_symbol_ms / 1e3)) / step_s)
    values = (
        *(one.prompt_i, one.prompt_q, one.cn0_db_hz, one.carrier_doppler_hz),
        *(one.carrier_phase_rads / math.tau, epoch * step_s - tow_s, tow_s % WEEK_S, one.rx_time % WEEK_S),
    )
    return Reading(one.fs, epoch, one.prn, one.channel_id, values)
