"""Two processes on gloo, under DistributedDataParallel and FSDP2."""

import os

import torch
from support import ask_cache, convnet, images, past_the_win, perceptron, train, usual_step, vectors
from torch import distributed, multiprocessing
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from autotune.torch import AutoTune, tune


def shard(model):
    mesh = distributed.init_device_mesh("cpu", (2,))
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train_wrapped(rank, wrap, indices=None):
    is_tuned = indices is None
    torch.manual_seed(0)
    model = wrap(perceptron())
    optimizer = torch.optim.AdamW(model.parameters())
    step = usual_step(model, optimizer)
    if is_tuned:
        step = tune(step, model, optimizer, pin="compile=eager,precision=fp32")
    torch.manual_seed(rank)
    for index in indices or past_the_win(step):
        step(vectors(8 + rank))
        if index % 3 == 0:
            with torch.no_grad():
                model(vectors()[0])
    shards = [p.to_local() if wrap is shard else p for p in optimizer.param_groups[0]["params"]]
    return step.result if is_tuned else None, [each.detach() for each in shards], index + 1


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    found = {}
    for wrap in (DistributedDataParallel, shard):
        tuned = found[wrap.__name__, True] = train_wrapped(rank, wrap)
        found[wrap.__name__, False] = train_wrapped(rank, wrap, range(tuned[2]))
    tuner = AutoTune(convnet())
    model, *rest = tuner.optimize(use_compile=False, use_amp=False)
    train(DistributedDataParallel(model), *rest, [images() for _ in range(3)])
    found["quick"] = tuner.result, list(model.parameters())
    torch.save(found, folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_ranks_take_one_answer_and_train_as_they_do_untuned(tmp_path):
    multiprocessing.set_forkserver_preload(["torch._dynamo", "torch.distributed.fsdp"])
    multiprocessing.start_processes(run_rank, (tmp_path,), nprocs=2, start_method="forkserver")
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)]
    for wrap in ("DistributedDataParallel", "shard"):
        first, second = (found[wrap, True][0] for found in ranks)
        assert first["config"] == second["config"] and first["config"]["optimizer"] == "fused"
        for found in ranks:
            torch.testing.assert_close(found[wrap, True][1], found[wrap, False][1])
    (first, weights), (second, others) = (found["quick"] for found in ranks)
    assert first["config"] == second["config"] and first["trials"] == second["trials"] == 6
    torch.testing.assert_close(weights, others, rtol=0, atol=0)
    assert [entry["ranks"] for entry in ask_cache("inspect")] == [2] * 3
