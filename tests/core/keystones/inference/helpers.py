from benchmarks.keystone_analysis import fit_estimator


def fit_network(counts, *sample_data, method="log-linear", taxonomy=None):
    estimator = fit_estimator(counts, *sample_data, method=method)
    return estimator.infer_interactions(counts, taxonomy=taxonomy, full_output=True)


def get_supported_edges(network):
    return network.edges[network.edges["supported"] == "yes"].set_index(["source", "target"])
