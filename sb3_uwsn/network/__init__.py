"""What the network knows: its nodes, its cluster and its ledger, and the cycle that feeds its tracker.

Nothing here imports the world. Levels and bearings come in as numbers, from a simulation or from the water.
"""
