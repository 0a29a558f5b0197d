"""Observation, reward and rendering, and the Gymnasium and SB3 adapters over one batched simulator."""
