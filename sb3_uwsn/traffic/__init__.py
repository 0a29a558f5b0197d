"""The network among several targets: its tracks, the targets that it has not found, and its clusters.

The tracker is a Poisson multi-Bernoulli filter (Williams, 2015), which takes one node's report after another. Each
track is the single-target filter's Gaussian, with a probability that it exists. Nothing here can see the truth.
"""
