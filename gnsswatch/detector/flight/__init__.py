"""Judging a drone's flight from its own log."""
