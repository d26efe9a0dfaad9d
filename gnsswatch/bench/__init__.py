"""The simulator, its scenarios, and timing."""
