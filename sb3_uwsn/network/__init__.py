"""What the network knows: candidates, head, energy, filter, information and mock data.

Nothing here imports the world. Levels and bearings come in as numbers, from a simulation or from the water.
"""
