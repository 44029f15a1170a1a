import os

import pytest
import torch


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AUTOTUNE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AUTOTUNE_DB", str(tmp_path / "cache.db"))
    monkeypatch.setenv("AUTOTUNE_TOTAL_BUDGET", "1e9")
    monkeypatch.setenv("AUTOTUNE_BUDGET", "3600")  # so that a busy machine changes no outcome
    monkeypatch.setenv("AUTOTUNE_CANDIDATE_STEPS", "40")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch.set_num_threads(1)
    torch.manual_seed(0)
