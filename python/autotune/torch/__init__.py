"""Tunes a PyTorch model's training step. docs/pytorch.md is the guide."""

try:
    from autotune.torch._tuner import AutoTune, quick_optimize
except ModuleNotFoundError as missing:
    if missing.name == "torch":
        missing.msg = "autotune.torch needs PyTorch: pip install torch"
    raise

__all__ = ["AutoTune", "quick_optimize"]
