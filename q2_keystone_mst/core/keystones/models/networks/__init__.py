"""Composition networks, which map presence to log abundance, and their training."""
