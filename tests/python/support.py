"""Small models, and the usual training loop. The build's programs must be on the PATH."""

import json
import subprocess
import time
import traceback

import torch
from torch import nn

from autotune._boundary import Boundary

LOSS = nn.CrossEntropyLoss()


def convnet():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, bias=False),
        nn.BatchNorm2d(8),
        nn.Tanh(),
        nn.Conv2d(8, 8, 3),
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(128, 4),
    )


def images(count=16):
    return torch.randn(count, 3, 8, 8), torch.randint(4, (count,))


def perceptron():
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 4))


def vectors(count=16):
    return torch.randn(count, 12), torch.randint(4, (count,))


def with_gaps(model):
    """Its first weight becomes a block of columns of a wider matrix."""
    model[0].weight = nn.Parameter(model[0].weight.detach().repeat(1, 3).chunk(3, 1)[1])
    return model


class Meddling(nn.Module):
    """A perceptron whose output goes through a test's function."""

    def __init__(self, meddle):
        super().__init__()
        self.layers = perceptron()
        self.meddle = meddle

    def forward(self, inputs):
        return self.meddle(self.layers(inputs))


def train(model, optimizer, scaler, batches, autocast=True):
    losses = []
    for inputs, labels in batches:
        optimizer.zero_grad(set_to_none=True)
        with torch.amp.autocast("cpu", enabled=autocast):
            loss = LOSS(model(inputs), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    return losses


def dawdle(unless):
    """Makes some configurations clear winners, however busy the machine is. Steps that the library
    does not run have no need of it."""
    frames = traceback.walk_stack(None)
    if not unless and any(frame.f_code is Boundary.attempt.__code__ for frame, _ in frames):
        time.sleep(0.08)


def is_fused(optimizer):
    return bool(optimizer.param_groups[0].get("fused"))


def usual_step(model, optimizer):
    """It is fast only with a fused optimizer."""

    def train_step(batch):
        dawdle(unless=is_fused(optimizer))
        optimizer.zero_grad()
        loss = LOSS(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        return loss.item()

    return train_step


def slow_unless_fused(optimizer):
    """Within the optimizer's own step."""
    optimizer.register_step_pre_hook(lambda each, *_: dawdle(unless=is_fused(each)))
    return optimizer


def past_the_win(step, most=300):
    """Counts the calls until some after a win, which a busy machine delays. An even number."""
    for index in range(0, most, 2):
        if step.result["verdict"] == "winner":
            return (yield from range(index, index + 10))
        yield from (index, index + 1)


def run_until_won(step, batch, most=200):
    for count in range(1, most):
        step(batch)
        if step.result["verdict"] == "winner":
            return count
    raise AssertionError(f"nothing won: {step.result['check_note']}")


def copy_state(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def assert_state(model, state):
    torch.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)


def ask_cache(*words):
    return json.loads(subprocess.check_output(["autotune-db", *map(str, words), "--json"]))


def trials_of(tuner):
    listed = ask_cache("trials", tuner.result["id"])
    return listed["trials"] if isinstance(listed, dict) else listed
