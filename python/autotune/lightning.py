"""Tunes a lightning.Trainer while it trains. docs/pytorch.md is the guide."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy, SingleDeviceStrategy

from autotune.torch._halves import Attachment, Halves, Job
from autotune.torch._messages import warn_untuned
from autotune.torch._update import has_forms
from autotune.torch._wrappers import like, replaced

__all__ = ["Tune"]

_HOOKS_IN_A_PASS = ("on_before_zero_grad", "on_before_backward", "on_after_backward")


def _obstacle(trainer: Any, module: Any) -> str | None:
    if not module.automatic_optimization:
        return "manual optimization; call autotune.torch.tune() in training_step"
    kinds = SingleDeviceStrategy, DDPStrategy, ModelParallelStrategy
    if not isinstance(trainer.strategy, kinds) or trainer.strategy.handles_gradient_accumulation:
        return f"{type(trainer.strategy).__name__}, whose state cannot be saved"
    if module.device.type not in ("cpu", "cuda"):
        return f"the model on '{module.device}'"
    return None


def _as_hook(
    module: Any, name: str, function: Callable[..., Any], /, *args: Any, **kw: Any
) -> None:
    """Lightning files what is logged under the hook that is running."""
    earlier, module._current_fx_name = module._current_fx_name, name
    try:
        function(*args, **kw)
    finally:
        module._current_fx_name = earlier


def _step_after_closure(update: Callable[..., Any], closure: Any = None, **kwargs: Any) -> Any:
    with torch.enable_grad():
        loss = closure() if closure else None
    update(**kwargs)
    return loss


class Tune(Attachment, Callback):
    """`state` and `pin` are as for autotune.torch.tune()."""

    @contextlib.contextmanager
    def _deferring(self, trainer: Any, module: Any) -> Iterator[None]:
        """Logs and callbacks see only the pass that is kept, once it is over."""
        assert self._halves
        defer = self._halves.defer

        def later(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
            defer(_as_hook, module, module._current_fx_name, function, *args, **kwargs)

        with contextlib.ExitStack() as stack:
            stack.enter_context(replaced(module, "log", partial(later, module.log)))
            for callback in trainer.callbacks:
                for name in _HOOKS_IN_A_PASS:
                    hook = getattr(callback, name)
                    if getattr(hook, "__func__", None) is not getattr(Callback, name):
                        stack.enter_context(replaced(callback, name, partial(later, hook)))
            yield

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if obstacle := _obstacle(trainer, pl_module):
            warn_untuned(f"finding {obstacle}")
            return
        loop, [optimizer] = trainer.fit_loop.epoch_loop.automatic_optimization, trainer.optimizers
        make_closure = loop._make_closure
        passes: list[Callable[[], Any]] = []  # the batch's own

        def run_pass(_batch: Any) -> Any:
            with self._deferring(trainer, pl_module):
                return passes[0]()

        def make_tuned_closure(kwargs: Any, *rest: Any) -> Any:
            closure = make_closure(kwargs, *rest)
            passes[:] = [closure.closure]
            closure.closure = partial(halves.run_pass, kwargs)
            return closure

        left = trainer.estimated_stepping_batches - trainer.global_step
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        hooks = ("training_step", "backward", "optimizer_zero_grad", *_HOOKS_IN_A_PASS)
        job = Job(
            model=trainer.strategy.model,
            optimizer=optimizer,
            functions=[getattr(pl_module, name) for name in hooks],
            state=[*self._state, loop.optim_progress, scaler],
            optimizer_state=[],
            updates=max(int(left), 1) if math.isfinite(left) and left > 0 else None,
            passes_per_update=trainer.accumulate_grad_batches,
            pin=self._pin,
        )
        halves = self._halves = Halves(job, run_pass, optimizer.step)
        self._undo.callback(halves.close)
        self._undo.enter_context(replaced(loop, "_make_closure", make_tuned_closure))
        # One that has forms calls its closure once, and first. Others may call it often.
        if has_forms(optimizer):
            step = like(optimizer.step, partial(_step_after_closure, halves.update))
            self._undo.enter_context(replaced(optimizer, "step", step))
        else:
            self._undo.enter_context(optimizer.register_step_post_hook(halves.end_update))

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._undo.close()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._undo.close()
