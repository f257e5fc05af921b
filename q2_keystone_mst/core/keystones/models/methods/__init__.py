"""The implementations of `KeystoneMethod`."""
