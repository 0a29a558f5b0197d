"""The track that a whole log implies, each compass's bias, and the noise of the bearings.

The models are the filter's. All steps are fitted at once, as one least-squares problem whose matrix is a band.
"""
