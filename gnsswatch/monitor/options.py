"""What a live run does besides judging."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    """Each is the flag of its name. docs/monitor.md describes them."""

    publish: str | None = None
    share_iq: str | None = None
    record: bool = False
    clips: bool = True
    thin: bool = False
    quota_bytes: int | None = None
    trust_clock: bool = False
    report: bool = True
