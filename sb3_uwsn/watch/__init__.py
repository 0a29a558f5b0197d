"""The nodes of the watch: what each one knows, sends and spends. Nothing here can see the truth.

There is no head. Each node keeps a track of its own, and a report carries the sender's track to whoever listens.
"""
