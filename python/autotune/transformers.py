"""Tunes a transformers.Trainer while it trains. docs/pytorch.md is the guide."""

import functools
from collections.abc import Sequence
from typing import Any

from transformers import Trainer, TrainerCallback

from autotune.torch._halves import Attachment, Halves, Job
from autotune.torch._messages import warn_untuned
from autotune.torch._wrappers import like, replaced

__all__ = ["Tuning", "attach"]


def _obstacle(trainer: Any) -> str | None:
    if trainer.is_deepspeed_enabled:
        return "DeepSpeed, which updates inside the backward pass"
    if trainer.args.n_gpu > 1:
        return "DataParallel; start one process for each GPU"
    if trainer.is_fsdp_enabled and not trainer.accelerator.is_fsdp2:
        return "FSDP1; FSDP2 can be tuned"
    if "lomo" in str(trainer.args.optim).lower() or "layerwise" in str(trainer.args.optim).lower():
        return f"the optimizer {trainer.args.optim}, which updates inside the backward pass"
    return None


class Tuning(Attachment, TrainerCallback):
    """A callback is given no batch, so this one wraps the trainer's methods while it trains."""

    def __init__(self, trainer: Trainer, state: Sequence[Any], pin: str | None) -> None:
        super().__init__(state=state, pin=pin)
        self._trainer: Any = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._undo.close()  # if the last run ended in an error
        trainer = self._trainer
        if obstacle := _obstacle(trainer):
            warn_untuned(f"finding {obstacle}")
            return
        training_step, outer, scaler = (
            trainer.training_step,
            trainer.optimizer,
            trainer.accelerator.scaler,
        )
        inner = getattr(outer, "optimizer", outer)

        def run_pass(inputs: Any, *rest: Any, **named: Any) -> Any:
            with replaced(trainer, "log", functools.partial(halves.defer, trainer.log)):
                return training_step(models[0], inputs, *rest, **named)

        def tuned_step(model: Any, *rest: Any, **named: Any) -> Any:
            models[0] = model
            return halves.run_pass(*rest, **named)

        models = [trainer.model_wrapped]
        job = Job(
            model=trainer.model_wrapped,
            optimizer=inner,
            functions=[training_step, trainer.compute_loss, trainer.compute_loss_func],
            state=[*self._state, scaler],
            optimizer_state=[outer, scaler],
            updates=max(state.max_steps - state.global_step, 1),
            passes_per_update=args.gradient_accumulation_steps,
            pin=self._pin,
        )
        halves = self._halves = Halves(job, run_pass, outer.step)
        self._undo.callback(halves.close)
        self._undo.enter_context(replaced(trainer, "training_step", tuned_step))
        self._undo.enter_context(replaced(outer, "step", like(outer.step, halves.update)))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._undo.close()


def attach(trainer: Trainer, *, state: Sequence[Any] = (), pin: str | None = None) -> Tuning:
    """Call it before trainer.train(). `state` and `pin` are as for autotune.torch.tune()."""
    if not isinstance(trainer, Trainer):
        raise TypeError(f"the trainer is a {type(trainer).__name__}, not a transformers.Trainer")
    tuning = Tuning(trainer, state, pin)
    trainer.remove_callback(Tuning)
    trainer.add_callback(tuning)
    return tuning
