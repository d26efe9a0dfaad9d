"""The two papers' methods for flight logs."""
