"""AutoTune: the search's answer, applied to the user's own model, optimizer and scaler."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import nn
from torch.optim import Optimizer

from autotune._boundary import Interrupted
from autotune._library import Error
from autotune._search import Config, Request, WorkloadError, search
from autotune.torch import _forward, _identity, _knobs, _switches
from autotune.torch._batch import Batch, Call, LossFunction, StandInLoss
from autotune.torch._batch_size import largest_batch
from autotune.torch._benchmark import Timing, measure
from autotune.torch._ranks import are_several, ranks
from autotune.torch._rehearsal import calm_dropout, rehearsal
from autotune.torch._step import TrainingStep

Model = TypeVar("Model", bound=nn.Module)
Device = torch.device | str | int | None

_REHEARSAL_RATE = 1e-3  # for a schedule that starts from 0, under which nothing could be checked


def _choose_device(model: nn.Module, wanted: Device) -> torch.device:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model is a {type(model).__name__}, not a torch.nn.Module")
    if wanted is None:
        on_gpu = (parameter.device for parameter in model.parameters() if parameter.is_cuda)
        wanted = next(on_gpu, "cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device("cuda", wanted) if isinstance(wanted, int) else torch.device(wanted)
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise ValueError(f"device is '{device}'; autotune tunes for 'cpu' and 'cuda'")
    if not torch.cuda.is_available():
        raise Error(f"device is '{device}', but PyTorch finds no GPU; use device='cpu'")
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def _warn_untuned(cause: object) -> None:
    warnings.warn(f"autotune: training untuned, after: {cause}", stacklevel=2)


@dataclass
class _Job:
    """What one call to optimize() asked for, and has handed out."""

    optimizer_name: str
    learning_rate: float
    pins: _knobs.Pins
    loss_fn: LossFunction | None
    budget_seconds: float | None
    db: str | os.PathLike[str] | None
    flags: _switches.Flags
    optimizer: Optimizer
    scaler: _switches.Scaler
    config: Config
    waiting: bool = True


class AutoTune:
    """Finds the fastest correct way to train a model, by measuring, and remembers it.

    `device` is by default the model's GPU, or any GPU, or the CPU. `batch_size` is accepted and not
    needed: the batch that is tuned on tells it. After tuning, `result` holds the search's JSON."""

    def __init__(
        self,
        model: nn.Module,
        device: Device = None,
        batch_size: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.device = _choose_device(model, device)
        if hasattr(model, "_orig_mod") or isinstance(model, nn.parallel.DistributedDataParallel):
            raise TypeError("give autotune the model before torch.compile or DDP has wrapped it")
        self.model = model.to(self.device)
        self.batch_size = batch_size
        self.verbose = verbose
        self.result: dict[str, Any] | None = None
        self._job: _Job | None = None

    def optimize(
        self,
        optimizer_name: str = "AdamW",
        learning_rate: float = 1e-3,
        compile_mode: str | None = None,
        use_amp: bool | None = None,
        use_compile: bool | None = None,
        use_fused: bool | None = None,
        use_channels_last: bool | None = None,
        *,
        sample: Any = None,
        loss_fn: LossFunction | None = None,
        budget_seconds: float | None = None,
        db: str | os.PathLike[str] | None = None,
    ) -> tuple[nn.Module, Optimizer, torch.amp.GradScaler]:
        """Gives the model itself, an optimizer and a scaler. An argument that is given pins its
        knob. It tunes now on `sample`, or else on the first training batch that the model sees."""
        if budget_seconds is not None and not 0 < budget_seconds < float("inf"):
            raise ValueError(f"budget_seconds is {budget_seconds}; it must be a positive number")
        if not any(parameter.requires_grad for parameter in self.model.parameters()):
            raise ValueError("the model has no parameter to train")
        job = self._job = _Job(
            optimizer_name,
            learning_rate,
            _knobs.Pins(compile_mode, use_amp, use_compile, use_fused, use_channels_last),
            loss_fn,
            budget_seconds,
            db,
            self._job.flags if self._job else _switches.Flags.read(),
            _switches.make_optimizer(optimizer_name, self.model.parameters(), learning_rate),
            _switches.Scaler(self.device),
            config={},
        )
        # A checkpoint brings the form and the layout that won where it was made.
        job.optimizer.register_load_state_dict_post_hook(
            lambda loaded: _switches.set_optimizer_form(loaded, job.config["optimizer"])
        )
        self.result = None
        space = _knobs.declare(self.model, self.device, job.pins, job.flags)
        untuned = {knob: values[0] for knob, values in space.items()}
        if use_amp is None:
            untuned.pop("precision", None)  # which leaves it to the caller's autocast
        self._apply(job, untuned, None)
        if sample is None:
            self._wait_for_batch(job)
        else:
            self._tune(job, Batch.from_sample(self.model, sample, loss_fn).copy_to(self.device))
        return self.model, job.optimizer, job.scaler

    def _apply(self, job: _Job, config: Config, shape: Hashable) -> None:
        job.config = config
        job.flags.under(config, self.device).write()
        if "layout" in config:
            _switches.set_layout(self.model, config["layout"])
        _switches.set_optimizer_form(job.optimizer, config["optimizer"])
        job.scaler.follow(config)
        _forward.install(
            self.model, _forward.ForgivingForward(self.model, self.device, config, shape)
        )

    def _wait_for_batch(self, job: _Job) -> None:
        untuned = vars(self.model)["_compiled_call_impl"]

        def notice_bypass(*_: object) -> None:
            if job.waiting:
                job.waiting = False
                _warn_untuned("a step without a call to the model in training mode")

        def forward(*args: Any, **kwargs: Any) -> Any:
            has_shapes = not any(map(nn.parameter.is_lazy, self.model.parameters()))
            if _forward.is_being_traced() or not _forward.is_training(self.model) or not has_shapes:
                return untuned(*args, **kwargs)
            if are_several():  # DDP has laid out its buckets by now
                job.pins = replace(job.pins, use_channels_last=job.config.get("layout") == "nhwc")
            try:
                self._tune(job, Batch.from_call(Call(args, kwargs), job.loss_fn).copy_to(None))
            except Exception as error:  # if the model is at fault, it will raise this again
                _warn_untuned(error)
            job.waiting = False
            if vars(self.model)["_compiled_call_impl"] is forward:
                _forward.install(self.model, untuned)
            return self.model(*args, **kwargs)

        job.optimizer.register_step_pre_hook(notice_bypass)
        _forward.install(self.model, forward)

    def _make_step(self, job: _Job, batch: Batch) -> TrainingStep:
        rate = job.learning_rate or _REHEARSAL_RATE
        optimizer = _switches.make_optimizer(job.optimizer_name, self.model.parameters(), rate)
        return TrainingStep(self.model, self.device, batch, optimizer, job.flags)

    def _search(self, job: _Job, batch: Batch) -> dict[str, Any]:
        space = _knobs.declare(self.model, self.device, job.pins, job.flags)
        on_gpu = self.device.type == "cuda"
        with ranks() as team, rehearsal(self.model, self.device, shares_memory=True):
            request = Request(
                signature=_identity.signature(self.model, batch, job.optimizer_name, job.flags),
                version=_identity.version(self.model, batch),
                space=space,
                device=str(self.device),
                stream=torch.cuda.current_stream().cuda_stream if on_gpu else None,
                ranks=team,
                budget_seconds=job.budget_seconds,
                db=job.db,
                quiet=not self.verbose,
            )
            calm_dropout(self.model)
            return search(self._make_step(job, batch), request)

    def _search_what_fits(self, job: _Job, batch: Batch) -> dict[str, Any]:
        try:
            return self._search(job, batch)
        except torch.OutOfMemoryError:
            if job.pins.use_amp is not None:
                raise
        self._say("the step does not fit in fp32, so the search starts from mixed precision")
        job.pins = replace(job.pins, use_amp=True)
        return self._search(job, batch)

    def _tune(self, job: _Job, batch: Batch) -> None:
        held_signal = None
        try:
            self.result = self._search_what_fits(job, batch)
        except Interrupted as interruption:
            held_signal = interruption.number
        except WorkloadError:
            raise
        except Error as error:
            _warn_untuned(error)
        finally:
            torch.clear_autocast_cache()
            if self.device.type == "cuda":
                gc.collect()
                torch.cuda.empty_cache()
        if held_signal:
            signal.raise_signal(held_signal)
            _warn_untuned(signal.Signals(held_signal).name)
        job.waiting = False
        if self.result:
            self._apply(job, self.result["config"], batch.call.shape())
        if isinstance(batch.loss_fn, StandInLoss) and batch.loss_fn.description:
            self._say(
                f"{batch.loss_fn.description} stood in for the loss; give sample= and loss_fn="
            )

    def _say(self, words: str) -> None:
        if self.verbose and os.environ.get("AUTOTUNE_LOG") != "quiet":
            print(f"autotune: {words}", file=sys.stderr)

    def _report(self, what: str, timing: Timing) -> Timing:
        self._say(f"{what}: {timing['ms_per_iteration']:.4g} ms")
        return timing

    def benchmark(self, sample_data: Any, iterations: int = 100) -> Timing:
        """Times the forward pass, without gradients. It changes nothing."""
        call = Call.of(sample_data).place(self.device)
        modes = {module: module.training for module in self.model.modules()}
        with rehearsal(self.model, self.device, shares_memory=False), torch.no_grad():
            for module, training in modes.items():
                module.training = training
            if self._job and "layout" in self._job.config:
                _switches.set_layout(self.model, self._job.config["layout"])
            timing = measure(lambda: call.to(self.model), self.device, iterations)
        return self._report("a forward pass", timing)

    def benchmark_step(
        self, sample: Any, iterations: int = 100, *, loss_fn: LossFunction | None = None
    ) -> Timing:
        """Times the whole training step under the winner, and changes nothing. If the model is
        still waiting for its first batch, it tunes on this one."""
        job = self._job
        if job is None:
            raise Error("call optimize() first: it makes the optimizer that a step needs")
        batch = Batch.from_sample(self.model, sample, loss_fn or job.loss_fn).copy_to(self.device)
        if job.waiting:
            self._tune(job, batch)
        with rehearsal(self.model, self.device, shares_memory=False):
            step = self._make_step(job, batch)
            step.apply(job.config)
            timing = measure(step.step, self.device, iterations)
        return self._report("a training step", timing)

    @staticmethod
    def get_optimal_batch_size(
        model: nn.Module,
        device: Device = None,
        input_shape: Sequence[int] = (3, 224, 224),
        min_batch: int = 1,
        max_batch: int = 512,
    ) -> int:
        """The largest power of two whose training step, with Adam's state, fits in memory."""
        chosen = _choose_device(model, device)
        return largest_batch(model.to(chosen), chosen, input_shape, min_batch, max_batch)


def quick_optimize(model: Model, **kwargs: Any) -> tuple[Model, Optimizer, torch.amp.GradScaler]:
    """AutoTune(model, ...).optimize(...), with the arguments of both."""
    own = {name: kwargs.pop(name) for name in ("device", "batch_size", "verbose") if name in kwargs}
    _, optimizer, scaler = AutoTune(model, **own).optimize(**kwargs)
    return model, optimizer, scaler
