"""Validated, frozen settings, their presets, and the readers of users' files."""
