"""The log-linear method: the effect of each taxon's presence on the log abundance of each other taxon."""
