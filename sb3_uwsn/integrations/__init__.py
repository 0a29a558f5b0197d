"""Bridges to other libraries. Each module imports its own extra."""
