"""Simulated drone flights, attacks added to a log, and scoring."""
