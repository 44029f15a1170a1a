"""Tunes a PyTorch model's training step. docs/pytorch.md is the guide."""

from autotune.torch._tuner import AutoTune, quick_optimize

__all__ = ["AutoTune", "quick_optimize"]
