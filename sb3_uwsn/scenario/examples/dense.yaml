# More nodes and a larger cluster: 4 of 15, which makes 1,365 actions.
n_nodes: 100
n_candidates: 15
cluster_size: 4
