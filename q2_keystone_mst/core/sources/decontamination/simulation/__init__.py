"""The generative model of a sequencing batch, on whose draws the network is trained."""
