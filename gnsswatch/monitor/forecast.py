"""How much of the disk a live run will take."""

from gnsswatch.store.disk import QUIET_SHARE, RECORDING_SHARE, Disk, size_text

TABLE_BYTES_PER_S = 0.6e9 / 3600
"""With ten satellites."""

_THINNED_SHARE = 0.03
_HOUR_S = 3600


def _time_text(duration_s: float) -> str:
    for unit, unit_s in (("days", 24 * _HOUR_S), ("hours", _HOUR_S), ("minutes", 60)):
        if duration_s >= 2 * unit_s:
            return f"{duration_s / unit_s:.0f} {unit}"
    return f"{duration_s:.0f} s"


def forecast(disk: Disk, *, thin: bool, recorded_bytes_per_s: float, clip_bytes: float) -> str:
    bytes_per_s = TABLE_BYTES_PER_S * (_THINNED_SHARE if thin else 1) + recorded_bytes_per_s
    room_bytes, room = float(disk.free_bytes), f"The free {size_text(disk.free_bytes)}"
    if disk.quota_bytes and disk.quota_bytes < disk.free_bytes:
        share = RECORDING_SHARE if recorded_bytes_per_s else QUIET_SHARE
        room_bytes, room = share * disk.quota_bytes, f"The quota of {size_text(disk.quota_bytes)}"
    clips = f", and {size_text(clip_bytes)} an alarm" if clip_bytes else ""
    return (
        f"Disk: about {size_text(bytes_per_s * _HOUR_S)} an hour{clips}. "
        f"{room} will last about {_time_text(room_bytes / bytes_per_s)}."
    )
