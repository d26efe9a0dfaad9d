"""Epochs to residuals, all streaming."""
