"""Print SourceTracker2's seconds per sink. Run `python gibbs.py DATA.npz` in that package's environment."""

import sys
import time

import numpy as np
from sourcetracker._sourcetracker import ConditionalProbability, gibbs_sampler

RAREFACTION_DEPTH = 1000

data = np.load(sys.argv[1])
rng = np.random.default_rng(0)
sources = np.array([rng.multinomial(RAREFACTION_DEPTH, counts / counts.sum()) for counts in data["sources"]])
start_time = time.perf_counter()
for counts in data["sinks"]:
    probability = ConditionalProbability(0.001, 0.1, 10, sources)
    sink = rng.multinomial(RAREFACTION_DEPTH, counts / counts.sum())
    gibbs_sampler(probability, sink, restarts=10, draws_per_restart=1, burnin=100, delay=1)
print((time.perf_counter() - start_time) / len(data["sinks"]))
