"""What a step changes besides its model and optimizer."""

import copy
import dataclasses

import numpy
import pytest
import torch
from support import (
    LOSS,
    dawdle,
    is_fused,
    past_the_win,
    perceptron,
    run_until_won,
    usual_step,
    vectors,
)

from autotune.torch import _snapshot, _spill, _state, tune

EAGER = "compile=eager,precision=fp32"
samples_seen = 0


@dataclasses.dataclass(slots=True)
class Meter:
    total: float = 0


def test_state_that_we_were_not_told_of_is_named_and_sees_each_step_once():
    global samples_seen
    model, samples_seen = perceptron(), 0
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    shadow, meter, losses, counts = copy.deepcopy(model), Meter(), [], numpy.zeros(1)
    ticks, noise, inner = torch.zeros(()), torch.Generator(), usual_step(model, optimizer)

    def train_step(batch):
        global samples_seen
        losses.append(inner((batch[0].mul_(2) + torch.rand(12, generator=noise), batch[1])))
        scheduler.step()
        samples_seen += 16
        meter.total += 1
        ticks.data.add_(1)
        counts[0] += 1
        if len(losses) % 2 == 0:  # so not in the first step
            shadow[0].bias.data.add_(1)

    step, first = tune(train_step, model, optimizer, pin=EAGER), shadow[0].bias.clone()
    calls = 0
    with pytest.warns(UserWarning, match="was not told of") as warned:
        for _ in past_the_win(step):
            calls += 1
            batch = torch.ones(16, 12), vectors()[1]
            step(batch)
            assert batch[0].eq(2).all()
    assert step.result["verdict"] == "winner"
    counted = len(losses), scheduler.last_epoch, samples_seen / 16, meter.total, ticks, counts[0]
    assert counted == (calls,) * 6
    torch.testing.assert_close(shadow[0].bias, first + calls // 2)
    words = " ".join(str(each.message) for each in warned)
    for name in ("scheduler", "losses", "samples_seen", "meter", "ticks", "counts"):
        assert f"'{name}'" in words and name in step.result["state_found"]


def test_large_state_that_first_changes_late_is_undone_from_a_file(monkeypatch):
    monkeypatch.setattr(_snapshot, "_MOST_IN_MEMORY", 0)
    monkeypatch.setattr(_spill, "_PIECE_BYTES", 64)
    written, write = [], _spill.Spill.__init__
    monkeypatch.setattr(
        _spill.Spill, "__init__", lambda s, v: written.append(v.shape) or write(s, v)
    )
    model = perceptron()
    optimizer = torch.optim.AdamW(model.parameters())
    bank, average, table = torch.zeros(3, 50), torch.zeros(40, 7).t(), numpy.zeros((2, 30))[:, ::-1]
    data_set, inner = torch.randn(100, 12), usual_step(model, optimizer)

    def train_step(batch, is_late):
        inner((batch[0] + data_set[:16], batch[1]))
        if is_late:
            bank.add_(1)
            average.data.add_(1)  # which leaves its version alone
            table[1] += 1
            batch[0].add_(1)

    step, calls = tune(train_step, model, optimizer, pin=EAGER), 0
    step(vectors(), False)
    with pytest.warns(UserWarning, match="was not told of"):
        for _ in past_the_win(step):
            calls += 1
            batch = torch.zeros(16, 12), vectors()[1]
            step(batch, True)
            assert batch[0].eq(1).all()
    assert step.result["verdict"] == "winner"
    assert bank.eq(calls).all() and average.eq(calls).all() and (table == [[0], [calls]]).all()
    assert written.count(data_set.shape) == 1


def test_the_state_of_a_class_whose_method_is_the_step():
    class Loop:
        def __init__(self):
            self.model, self.steps = perceptron(), 0
            self.optimizer = torch.optim.AdamW(self.model.parameters())
            self.batches = iter([])  # which the step does not touch

        def step(self, batch):
            usual_step(self.model, self.optimizer)(batch)
            self.steps += 1

    loop = Loop()
    with pytest.warns(UserWarning, match="'self.steps'"):
        calls = run_until_won(tune(loop.step, loop.model, loop.optimizer, pin=EAGER), vectors())
    assert loop.steps == calls


def test_a_step_that_draws_its_own_batch_loses_none():
    model, batches = perceptron(), iter([vectors() for _ in range(6)])
    optimizer = torch.optim.AdamW(model.parameters())
    inner = usual_step(model, optimizer)
    step = tune(lambda: inner(next(batches)), model, optimizer, pin=EAGER)
    with pytest.warns(UserWarning, match="an iterator, 'batches'"):
        for _ in range(5):
            step()
    assert len(list(batches)) == 1 and step.result["source"] == "baseline"


def test_gradients_that_are_carried_from_call_to_call():
    def run(wrap):
        torch.manual_seed(0)
        model = perceptron()
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        def train_step(batch, updates):
            dawdle(unless=is_fused(optimizer))
            LOSS(model(batch[0]), batch[1]).backward()
            if updates:
                optimizer.step()
                optimizer.zero_grad()

        step = wrap(train_step, model, optimizer, pin=EAGER)
        for index in range(20):
            step(vectors(), index % 3 == 2)
        return model.state_dict(), model[0].weight.grad

    torch.testing.assert_close(run(tune), run(lambda step, *_, **__: step))


def test_training_goes_on_when_the_state_cannot_be_copied(monkeypatch):
    def refuse(*_, **__):
        raise torch.OutOfMemoryError

    model, batch = perceptron(), vectors()
    plain, optimizer = copy.deepcopy(model), torch.optim.AdamW(model.parameters())
    plain_step = usual_step(plain, torch.optim.AdamW(plain.parameters()))
    step = tune(usual_step(model, optimizer), model, optimizer, pin=EAGER)
    assert step(batch) == plain_step(batch)
    monkeypatch.setattr(_state, "Snapshot", refuse)
    with pytest.warns(UserWarning, match="untuned.*could not be copied: OutOfMemoryError"):
        assert [step(batch) for _ in range(6)] == [plain_step(batch) for _ in range(6)]


def test_sparse_gradients_and_momentum():
    def run(wrap):
        torch.manual_seed(0)
        model = torch.nn.Embedding(50, 4, sparse=True)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        def train_step(tokens):
            optimizer.zero_grad()
            model(tokens).square().sum().backward()
            optimizer.step()

        step = wrap(train_step, model, optimizer, pin=EAGER)
        for _ in range(10):
            step(torch.randint(50, (8,)))
        return model.weight

    torch.testing.assert_close(run(tune), run(lambda step, *_, **__: step))
