"""`gnsswatch gnss-sdr-config`."""

from typing import Annotated

from typer import Option

from gnsswatch.capture.gnss_sdr.configuration import configuration
from gnsswatch.capture.options import parse_hz
from gnsswatch.cli import flags
from gnsswatch.core.samples import Datatype, SampleFormat


def gnss_sdr_config(
    rate: flags.Rate = "2.048M",
    iq_port: Annotated[int, Option(metavar="PORT", min=1, max=65535, help="That of --share-iq.")] = 5556,
    udp_port: Annotated[int, Option(metavar="PORT", min=1, max=65535, help="That of gnss-sdr://.")] = 1234,
) -> None:
    """Print a GNSS-SDR configuration that takes the samples of --share-iq, and sends its observables back."""
    rate_hz = SampleFormat(datatype=Datatype.CF32_LE, sample_rate_hz=parse_hz(rate or "")).sample_rate_hz
    changes = {"SignalSource.endpoint": f"tcp://127.0.0.1:{iq_port}", "Monitor.udp_port": udp_port}
    print(configuration(rate_hz, changes), end="")
