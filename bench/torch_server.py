"""PyTorch's side of versus_torch.py: mlp's whole step, served as step_server.c serves ours."""

import argparse
import json
import sys
import time
from collections.abc import Callable

import torch

BATCH, FEATURES, WIDTH, CLASSES = 128, 784, 1024, 10


def make_step(amp: bool, compiled: bool, fused: bool) -> Callable[[], float]:
    network = torch.nn.Sequential()
    for size in (FEATURES, WIDTH):
        network.extend([torch.nn.Linear(size, WIDTH), torch.nn.ReLU()])
    network.append(torch.nn.Linear(WIDTH, CLASSES))
    adamw = torch.optim.AdamW(network.parameters(), fused=True if fused else None)
    inputs = torch.randn(BATCH, FEATURES)

    def objective(labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(network(inputs), labels)

    run = torch.compile(objective) if compiled else objective

    def step() -> float:
        labels = torch.randint(CLASSES, (BATCH,))  # fresh, or gradients sink into subnormals
        began = time.perf_counter()
        adamw.zero_grad()
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=amp):
            loss = run(labels)
        loss.backward()
        adamw.step()
        return 1e3 * (time.perf_counter() - began)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int)
    for switch in ("--amp", "--compile", "--fused"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    step = make_step(args.amp, args.compile, args.fused)
    step()  # compiles
    print(json.dumps({"torch": torch.__version__}), flush=True)
    for _ in sys.stdin:
        print(*(step() for _ in range(args.steps)), flush=True)


if __name__ == "__main__":
    main()
