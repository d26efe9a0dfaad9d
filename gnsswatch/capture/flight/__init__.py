"""Drone flight logs: PX4 and ArduPilot, in the forms that their tools write."""
