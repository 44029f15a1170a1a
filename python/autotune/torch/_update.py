"""An optimizer's step, tuned apart from the forward and backward pass. A form that gains a tenth
of a whole step is several times as fast here, so it is proved in seconds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch.optim import Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from autotune.torch._knobs import knob_of, terms_of
from autotune.torch._optimizers import forms
from autotune.torch._session import Settings
from autotune.torch._state import Subject
from autotune.torch._tuned_step import TunedStep

PASS_KNOBS = ("precision", "compile", "layout", "attention", "threads")
RECENT_UPDATES = 64
# Tuning may spend a share of the time that it sees, which here is a small part of the run.
_STRETCH = 5

Result = dict[str, Any]


def has_forms(optimizer: Optimizer) -> bool:
    """And is PyTorch's own, so it calls a closure once, and first."""
    return "foreach" in optimizer.defaults and type(optimizer).__module__.startswith("torch.")


def tuned_update(
    update: Callable[..., Any], subject: Subject, settings: Settings
) -> TunedStep[..., Any]:
    """The optimizer's hooks are a part of it, and are searched for what they change."""
    hooks: Any = _global_optimizer_pre_hooks, _global_optimizer_post_hooks
    pin = ",".join(term for term in terms_of(settings.pin) if knob_of(term) == "optimizer")
    stretch = 1 if forms(subject.optimizers)[0] == "fused" else _STRETCH
    steps = settings.steps and stretch * settings.steps
    return TunedStep(
        update,
        replace(subject, functions=hooks, is_given_gradients=True),
        replace(settings, name="update", pin=pin, steps=steps, knobs=["optimizer"]),
    )


def joined(
    first: Result, update: Result, best_ms: float | None, baseline_ms: float | None
) -> Result:
    """The result of a whole update, from those of its two searches."""
    whole = {**first, "config": {**first["config"], **update["config"]}}
    if update["verdict"] == "winner" and first["verdict"] != "winner":
        whole.update(verdict="winner", source=update["source"])
    for key in ("trials", "rejected_trials", "search_s"):
        whole[key] = first.get(key, 0) + update.get(key, 0)
    whole.update(speedup_ci=None, break_even_steps=None, finalists=[])
    whole.update(baseline_ms=baseline_ms, best_ms=best_ms, halves={"pass": first, "update": update})
    return {**whole, "speedup": baseline_ms / best_ms if baseline_ms and best_ms else None}
