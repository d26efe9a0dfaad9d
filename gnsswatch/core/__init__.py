"""The shared vocabulary: record types, errors, GPS time, C/A codes, orbits and coordinates."""
