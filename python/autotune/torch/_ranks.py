"""The ranks of torch.distributed search together, so that they all take one answer."""

import contextlib
from collections.abc import Iterator

import torch
from torch import distributed

from autotune._search import Ranks


def are_several() -> bool:
    running = distributed.is_available() and distributed.is_initialized()
    return running and distributed.get_world_size() > 1


@contextlib.contextmanager
def ranks() -> Iterator[Ranks | None]:
    if not are_several():
        yield None
        return
    group = distributed.new_group(backend="gloo")  # on the host, away from what is being timed
    assert isinstance(group, distributed.ProcessGroup)  # every rank is a member

    def maximum(values: list[float]) -> list[float]:
        shared = torch.tensor(values, dtype=torch.float64, device="cpu")
        distributed.all_reduce(shared, distributed.ReduceOp.MAX, group)
        return list(shared.tolist())

    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), maximum)
    finally:
        distributed.destroy_process_group(group)
