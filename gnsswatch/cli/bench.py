"""`gnsswatch bench`."""

import typer

from gnsswatch.cli import bench_attacks, bench_dataset, bench_live, bench_speed, bench_tables

app = typer.Typer(help="Measure detection and speed, or make a labelled table.", rich_markup_mode=None)
app.command()(bench_attacks.attacks)
app.command()(bench_dataset.dataset)
app.command()(bench_live.latency)
app.command()(bench_live.soak)
app.command()(bench_tables.reading)
app.command()(bench_tables.swarm)
app.command()(bench_speed.throughput)
app.command()(bench_speed.model)
app.command()(bench_speed.simulator)
app.command()(bench_speed.start_up)
