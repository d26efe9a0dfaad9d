"""IQ to epochs: acquisition, correlators, loops, navigation data, position and spectrum."""
