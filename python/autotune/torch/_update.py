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
# Tuning may spend a share of the time that it sees, which here is a small part of the run. It
# gets more where a gain is all but sure.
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
    stretch = _STRETCH if "fused" in forms(subject.optimizers)[1:] else 1
    steps = settings.steps and stretch * settings.steps
    return TunedStep(
        update,
        replace(subject, functions=[*subject.functions, *hooks], is_given_gradients=True),
        replace(settings, name="update", pin=pin, steps=steps, knobs=["optimizer"]),
    )


def joined(first: Result, update: Result) -> Result:
    """One result for two searches, with the first's times."""
    whole = {**first, "config": {**first["config"], **update["config"]}}
    if update["verdict"] == "winner" and first["verdict"] != "winner":
        whole.update(verdict="winner", source=update["source"])
    whole["state_found"] = list(dict.fromkeys([*first["state_found"], *update["state_found"]]))
    for key in ("trials", "rejected_trials", "search_s"):
        whole[key] = first.get(key, 0) + update.get(key, 0)
    if (one := first.get("live")) and (other := update.get("live")):
        sums = {key: one[key] + other[key] for key in ("audits", "spent_s", "saved_s")}
        whole["live"] = {**one, **sums, "searching": one["searching"] or other["searching"]}
    return {**whole, "halves": {"pass": first, "update": update}}


def retimed(whole: Result, best_ms: float | None, baseline_ms: float | None) -> Result:
    """With the times of a whole update."""
    speedup = baseline_ms / best_ms if baseline_ms and best_ms else None
    times = {"baseline_ms": baseline_ms, "best_ms": best_ms, "speedup": speedup}
    return {**whole, **times, "speedup_ci": None, "break_even_steps": None, "finalists": []}
