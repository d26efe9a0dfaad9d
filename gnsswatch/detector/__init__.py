"""Residuals to verdicts: compiled trees, alarm logic, evidence and the shipped model."""
