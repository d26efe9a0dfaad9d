"""Joins capture, receiver, features and detector, and owns what comes out."""
