"""`gnsswatch flight`: spoofing in a drone's log."""

import typer

app = typer.Typer(rich_markup_mode=None, help="Find spoofing in a drone's flight log.")
