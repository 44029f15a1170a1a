"""Two processes under DistributedDataParallel."""

import os

import torch
from support import ask_cache, convnet, images, train
from torch import distributed, multiprocessing

from autotune.torch import AutoTune


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    torch.manual_seed(rank)
    tuner = AutoTune(convnet())
    model, *rest = tuner.optimize(use_compile=False, use_amp=False)
    train(torch.nn.parallel.DistributedDataParallel(model), *rest, [images() for _ in range(3)])
    torch.save((tuner.result, list(model.parameters())), folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_ranks_take_one_answer_and_stay_equal(tmp_path):
    multiprocessing.set_forkserver_preload(["torch._dynamo"])  # one slow import for both ranks
    multiprocessing.start_processes(run_rank, (tmp_path,), nprocs=2, start_method="forkserver")
    (first, weights), (second, others) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert first["config"] == second["config"] and first["trials"] == second["trials"] == 3
    torch.testing.assert_close(weights, others, rtol=0, atol=0)
    assert [entry["ranks"] for entry in ask_cache("inspect")] == [2]
