"""A whole training step, as a workload for the search. It lives inside a rehearsal."""

import contextlib
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from autotune._library import Role
from autotune._search import Buffer, Config
from autotune.torch import _forward, _graph, _residuals, _state, _switches
from autotune.torch._batch import Batch
from autotune.torch._generators import find_generators
from autotune.torch._nudge import Nudge
from autotune.torch._rehearsal import rehearsal

_LARGEST_SCALE = 2.0**16
_HEADROOM = 8  # so that no step overflows, and is timed without its update


def _build_of(config: Config) -> tuple[str | None, ...]:
    """What one compilation serves."""
    return tuple(config.get(knob) for knob in ("compile", "precision", "layout"))


class TrainingStep:
    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        batch: Batch,
        optimizer: torch.optim.Optimizer,
        flags: _switches.Flags,
    ) -> None:
        self._model, self._device, self._optimizer, self._flags = model, device, optimizer, flags
        self._batch = batch
        self._batches = [batch.copy_to(None), batch.another()]
        self._is_reentrant: bool | None = None
        self._trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
        self._mirrors = [*_state.mirror_model(model), *_state.mirror_optimizer(model, optimizer)]
        self._generators = find_generators(model, device)
        self._noise = torch.Generator(device)  # so that a probe draws what the baseline does
        self._is_calm = not _residuals.has_norms(model)
        self._steps = torch.zeros((), dtype=torch.int64, device="cpu")
        self._step_count = 0
        self._loss: Tensor | None = None
        self._outputs: dict[str, Tensor] = {}  # alive for as long as they are listed
        self._config: Config = {}
        self._forwards: dict[tuple[str | None, ...], _forward.Forward] = {}
        self._compiled_in: dict[tuple[str | None, ...], float] = {}
        self._scaler = torch.amp.GradScaler(device.type, enabled=False)
        self._scale: float | None = None
        self._nudge: Nudge | None = None
        self._leaves = sum(not any(module.children()) for module in model.modules())

    def compile_seconds(self, config: Config) -> float:
        if config["compile"] == "eager" or _build_of(config) in self._compiled_in:
            return 0
        # The guess is about twice what small models take on two cores.
        seconds = max(self._compiled_in.values(), default=15 + 0.8 * self._leaves)
        races_kernels = config["compile"] == "max-autotune" and self._device.type == "cuda"
        has_raced = any(build[0] == "max-autotune" for build in self._compiled_in)
        return 4 * seconds if races_kernels and not has_raced else seconds

    def apply(self, config: Config) -> None:
        self._config, self._loss = config, None
        if self._nudge:
            self._nudge.remove()
        self._nudge = None
        self._outputs.clear()
        self._optimizer.zero_grad()
        self._flags.under(config, self._device).write()
        for mirror in self._mirrors:
            mirror.adopt(config.get("layout") == "nhwc")
        for generator in self._generators:
            generator.adopt()
        _switches.set_optimizer_form(self._optimizer, config["optimizer"])
        self._step_count = int(self._steps)
        for state in self._optimizer.state.values():
            if "step" in state:
                state["step"].fill_(self._step_count)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=False)
        _forward.install(self._model, None)

    def nudge(self, share: float) -> None:
        self._config = {**self._config, "compile": "eager"}  # or the hooks would be compiled
        self._nudge = Nudge(self._model, share, self._noise)

    def _calm_residuals(self) -> None:
        eager = {**self._config, "compile": "eager"}
        with rehearsal(self._model, self._device, shares_memory=True):
            _forward.install(self._model, _forward.Forward(self._model, self._device, eager, None))
            loss = self._batch.copy_to(None).loss(self._model)
            factors = _residuals.calming_factors(self._model, loss)
        for mirror in self._mirrors:
            if mirror.name in factors:
                mirror.scale(factors[mirror.name])
        self._is_calm = True

    def _start_forward(self) -> None:
        """Not in `apply`, so that an answer from the cache runs and compiles nothing."""
        if not self._is_calm:
            self._calm_residuals()
        build = _build_of(self._config)
        if build not in self._forwards:
            self._forwards[build] = _forward.Forward(self._model, self._device, self._config, None)
        _forward.install(self._model, self._forwards[build])
        if self._config.get("precision") == "fp16":
            self._scale = self._scale or self._find_scale()
            self._scaler = torch.amp.GradScaler(self._device.type, init_scale=self._scale)

    def _find_scale(self) -> float:
        """Where a long run's scaler would settle, less some headroom."""
        kept = [(buffer, buffer.clone()) for buffer in self._model.buffers()]
        generators = find_generators(self._model, self._device)
        scale = _LARGEST_SCALE
        while scale > 1 / _LARGEST_SCALE:
            self._backward(0, torch.amp.GradScaler(self._device.type, scale))
            if all(p.grad is None or p.grad.isfinite().all() for _, p in self._trained):
                break
            scale /= 4
        for buffer, value in kept:
            buffer.copy_(value)
        for generator in generators:
            generator.adopt()
        return scale / _HEADROOM

    def _backward(self, turn: int, scaler: torch.amp.GradScaler) -> Tensor:
        self._optimizer.zero_grad()
        torch.clear_autocast_cache()  # inside the caller's autocast, nothing else would
        if any(tensor._version for tensor in self._batches[turn].call.tensors()):
            self._batches[turn] = self._batch.another() if turn else self._batch.copy_to(None)
        with self._nudge or contextlib.nullcontext():
            loss = self._batches[turn].loss(self._model)
        if self._is_reentrant is None:
            self._is_reentrant = _graph.has_reentrant_checkpoint(loss)
        # Where it can, it spares any parameters that belong to the loss function.
        ours = None if self._is_reentrant else [parameter for _, parameter in self._trained]
        scaler.scale(loss).backward(inputs=ours)
        return loss.detach()

    def step(self) -> None:
        began = time.monotonic()
        if self._loss is None:
            self._start_forward()
        self._loss = self._backward(self._step_count % 2, self._scaler)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._step_count += 1
        if self._config["compile"] != "eager":
            self._compiled_in.setdefault(_build_of(self._config), time.monotonic() - began)

    def buffers(self) -> Iterator[Buffer]:
        self._steps.fill_(self._step_count)
        yield _state.describe("steps", self._steps, Role.STATE)
        for mirror in self._mirrors:
            mirror.publish()
            yield mirror.describe()
        for generator in self._generators:
            generator.publish()
            yield generator.describe()
        if self._loss is None:
            return
        self._outputs["loss"] = self._loss.clone()
        for name, parameter in self._trained:
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            self._outputs[f"{name}.grad"] = gradient.to_dense().contiguous()
        self._outputs.update(_state.sample_moments(self._optimizer))
        for name, output in self._outputs.items():
            yield _state.describe(name, output, Role.OUTPUT)
