"""PyTorch's side of versus_torch.py: a model's whole step, served as step_server.c serves ours."""

import argparse
import json
import sys
import time
from collections.abc import Callable

import torch
from torch_models import BUILTINS, mean_loss, pad_vocabulary


def make_step(args: argparse.Namespace) -> Callable[[], float]:
    torch.set_float32_matmul_precision("high" if args.tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = args.tf32
    torch.backends.cudnn.benchmark = True
    builtin = BUILTINS[args.model]
    network = builtin.build()
    pad_vocabulary(network)
    network.to(args.device)
    inputs = builtin.random_inputs(args.batch).to(args.device)
    if args.channels_last:
        network.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    adamw = torch.optim.AdamW(network.parameters(), fused=True if args.fused else None)

    def wait() -> None:
        if args.device == "cuda":
            torch.cuda.synchronize()

    def objective(labels: torch.Tensor) -> torch.Tensor:
        return mean_loss(network(inputs), labels)

    run = torch.compile(objective, mode=args.compile) if args.compile else objective

    def step() -> float:
        # Fresh labels, or gradients sink into subnormals.
        labels = builtin.random_labels(args.batch).to(args.device)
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
    parser.add_argument("--model", choices=BUILTINS, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--compile", metavar="MODE")
    for switch in ("--amp", "--channels-last", "--fused", "--tf32"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    step = make_step(args)
    for _ in range(3 if args.device == "cuda" else 1):  # compiles, and records any graphs
        step()
    precision = "bf16" if args.amp else "tf32" if args.tf32 else "fp32"
    print(json.dumps({"config": {"precision": precision}}), flush=True)
    for request in sys.stdin:
        print(*(step() for _ in range(int(request))), flush=True)


if __name__ == "__main__":
    main()
