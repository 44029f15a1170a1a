"""A large model's optimizer is tuned apart, inside the user's own step."""

import copy
import time

import pytest
import torch
from support import (
    LOSS,
    Meddling,
    ask_cache,
    dawdle,
    is_fused,
    past_the_win,
    perceptron,
    run_until_won,
    slow_unless_fused,
    vectors,
)

from autotune.torch import _knobs, _tune, tune
from autotune.torch._state import Subject
from autotune.torch._survey import Survey
from autotune.torch._switches import Switches

EAGER = "compile=eager,precision=fp32"


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(_tune, "_LARGE", 0)


def make_job(model, wrap, pin=EAGER):
    """Two passes for each update, a schedule, and a hook that keeps an average."""
    optimizer = slow_unless_fused(torch.optim.AdamW(model.parameters(), 0.01))
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    weight, passes = next(model.parameters()), torch.zeros(())
    average = weight.detach().clone()

    def follow(*_):
        average.lerp_(weight.detach(), 0.1)

    optimizer.register_step_post_hook(follow)

    def train_step(batch):
        LOSS(model(batch[0]), batch[1]).backward()
        if passes.add_(1) % 2 == 0:
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

    return (
        wrap(train_step, model, optimizer, state=[scheduler, passes], pin=pin),
        average,
        optimizer,
    )


@pytest.mark.filterwarnings("ignore:autotune. the step changes 'average'")
def test_it_trains_as_untuned_and_a_rerun_starts_on_the_form():
    model, batches = perceptron(), []
    plain = copy.deepcopy(model)
    step, average, optimizer = make_job(model, tune)
    for _ in past_the_win(step):
        batches.append(vectors())
        step(batches[-1])
        assert not is_fused(optimizer) and vars(optimizer)["step"].__module__.startswith("torch.")
    plain_step, plain_average, _ = make_job(plain, lambda step, *_, **__: step)
    for batch in batches:
        plain_step(batch)
    torch.testing.assert_close([model.state_dict(), average], [plain.state_dict(), plain_average])
    assert step.result["config"]["optimizer"] == "fused" and len(step.result["halves"]) == 2
    step.close()
    again = make_job(perceptron(), tune)[0]
    for _ in range(4):
        again(vectors())
    assert (again.result["source"], again.result["config"]["optimizer"]) == ("cache", "fused")


@pytest.mark.filterwarnings("ignore:autotune. the step changes 'average'")
def test_both_searches_can_win(monkeypatch):
    def meddle(output):
        dawdle(unless=output.dtype == torch.bfloat16)
        return output

    monkeypatch.setattr(_knobs, "precisions", lambda _: ["fp32", "bf16"])
    step = make_job(Meddling(meddle), tune, "compile=eager")[0]
    for _ in range(300):
        step(vectors())
        if {"bf16", "fused"} <= set(step.result["config"].values()):
            break
    assert [half["verdict"] for half in step.result["halves"].values()] == ["winner"] * 2


def test_the_speedup_is_of_a_whole_update(monkeypatch):
    """Two passes of 100 ms and an update of 40 become two of 50 and one of 10."""
    step = make_job(perceptron(), tune)[0]
    found = {"verdict": "winner", "config": {}}
    whole = {**found, "baseline_ms": 120, "best_ms": 70, "state_found": ["count"]}
    update = {**found, "baseline_ms": 40, "best_ms": 10, "state_found": ["average"]}
    monkeypatch.setattr(_tune.TunedStep, "result", whole)
    step._update = type("Update", (), {"result": update})
    step._note_call(0.05, 0)
    step._note_call(0.06, 1)
    assert step.result["speedup"] == pytest.approx(240 / 110)
    assert step.result["state_found"] == ["count", "average"]


@pytest.mark.parametrize("case", ["pinned", "compiled", "own"])
def test_some_optimizers_stay_in_the_whole_step(case):
    model = perceptron()
    kind = type("Own", (torch.optim.SGD,), {}) if case == "own" else torch.optim.SGD
    optimizer = kind(model.parameters())
    step = torch.compile(lambda: 0) if case == "compiled" else lambda: 0
    subject = Subject(model, [optimizer], (), [step], torch.device("cpu"))
    assert not _tune._is_worth_tuning_apart(subject, "optimizer=fused" * (case == "pinned"))


def test_a_closure_runs_once_for_each_update():
    model, losses = perceptron(), []
    optimizer = torch.optim.AdamW(model.parameters())

    def train_step(batch):
        def closure():
            optimizer.zero_grad()
            losses.append(LOSS(model(batch[0]), batch[1]))
            losses[-1].backward()
            losses[-1] = losses[-1].item()

        optimizer.step(closure)

    step = tune(train_step, model, optimizer, state=[losses], pin=EAGER)
    for _ in range(12):
        step(vectors())
    assert len(losses) == 12 and "optimizer" in step.result["config"]
    assert "halves" not in step.result


def test_a_step_that_is_closed_at_once_runs_as_written():
    step, _, optimizer = make_job(perceptron(), tune)
    step.close()
    for _ in range(4):
        step(vectors())
    assert step._function is step._train_step and len(optimizer.state) == 4


def test_a_form_that_writes_to_the_gradients_does_not_win():
    model = perceptron()
    optimizer = slow_unless_fused(torch.optim.AdamW(model.parameters()))

    def scale(*_):
        model[0].weight.grad.mul_(2 if is_fused(optimizer) else 1)

    def train_step(batch):
        optimizer.zero_grad()
        LOSS(model(batch[0]), batch[1]).backward()
        optimizer.step()

    optimizer.register_step_post_hook(scale)
    step = tune(train_step, model, optimizer, pin=EAGER)
    with pytest.raises(AssertionError, match="nothing won"):
        run_until_won(step, vectors(), 30)
    step.close()
    [entry] = (each for each in ask_cache("inspect") if " update " in each["signature"])
    assert "0.weight.grad" in str(ask_cache("trials", entry["id"]))


def test_fewer_threads_are_priced_as_if_all_were_needed(monkeypatch):
    clock = iter([0, 2])
    switches = Switches(Survey(), (), torch.device("cpu"), {"threads": "64"})
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(clock))
        switches.run(switches.own, lambda: None)
    prices = [switches.trial_seconds({"threads": count}) for count in ("64", "32", "1")]
    assert prices == [0, 4, 252]
