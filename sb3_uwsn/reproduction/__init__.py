"""The paper's experiment on our scenario: its figures, its claims, and an ablation."""

from sb3_uwsn.reproduction.study import reproduce

__all__ = ["reproduce"]
