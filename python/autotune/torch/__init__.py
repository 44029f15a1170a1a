"""Tunes a PyTorch training step. docs/pytorch.md is the guide."""

try:
    from autotune.torch._quick import AutoTune, quick_optimize
    from autotune.torch._tune import tune
    from autotune.torch._tuned_step import TunedStep
except ModuleNotFoundError as missing:
    if missing.name == "torch":
        missing.msg = "autotune.torch needs PyTorch: pip install torch"
    raise

__all__ = ["AutoTune", "TunedStep", "quick_optimize", "tune"]
