"""What an operator sees of a running monitor: the terminal, the dashboard and the metrics."""
