"""Loading and training of the packaged reference model."""
