"""PyTorch's side of versus_torch.py: mlp's whole step, served as step_server.c serves ours."""

import argparse
import json
import sys
import time
from collections.abc import Callable

import torch

FEATURES, WIDTH, CLASSES = 784, 1024, 10


def make_step(args: argparse.Namespace) -> Callable[[], float]:
    torch.set_float32_matmul_precision("high" if args.tf32 else "highest")
    network = torch.nn.Sequential()
    for size in (FEATURES, WIDTH):
        network.extend([torch.nn.Linear(size, WIDTH), torch.nn.ReLU()])
    network.append(torch.nn.Linear(WIDTH, CLASSES)).to(args.device)
    adamw = torch.optim.AdamW(network.parameters(), fused=True if args.fused else None)
    inputs = torch.randn(args.batch, FEATURES, device=args.device)
    wait = torch.cuda.synchronize if args.device == "cuda" else lambda: None

    def objective(labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(network(inputs), labels)

    run = torch.compile(objective, mode=args.compile) if args.compile else objective

    def step() -> float:
        # Fresh labels, or gradients sink into subnormals.
        labels = torch.randint(CLASSES, (args.batch,), device=args.device)
        wait()
        began = time.perf_counter()
        adamw.zero_grad()
        with torch.autocast(args.device, dtype=torch.bfloat16, enabled=args.amp):
            loss = run(labels)
        loss.backward()
        adamw.step()
        wait()
        return 1e3 * (time.perf_counter() - began)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cpu", "cuda"))
    parser.add_argument("batch", type=int)
    parser.add_argument("steps", type=int)
    parser.add_argument("--compile", metavar="MODE")
    for switch in ("--amp", "--fused", "--tf32"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    step = make_step(args)
    for _ in range(3):  # compiles, and records any graphs
        step()
    print(json.dumps({"torch": torch.__version__}), flush=True)
    for _ in sys.stdin:
        print(*(step() for _ in range(args.steps)), flush=True)


if __name__ == "__main__":
    main()
