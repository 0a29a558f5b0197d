"""The tracker: a track's prediction, its update with detections, its start and its loss, and the nodes' calibration.

It knows nothing of batteries, clusters or the world. Detections come in as a list, with none or several for a node.
"""
