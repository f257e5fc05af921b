"""Keystoneness, predictions and sensitivities from a fitted model."""
