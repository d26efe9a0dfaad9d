"""GNSS-SDR as a source: its UDP observables and its tracking dumps, as epochs."""
