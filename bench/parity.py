#!/usr/bin/env python3
"""Compare our fp32 logits, loss and gradients with PyTorch's, from the same weights and batch.

Run it with a Python that has torch and safetensors, and transformers for the public weights. Each
figure is a relative L2 distance. Rounding alone moves a deep network's gradients, so PyTorch in
fp64 is the judge: we pass if we are within 1e-5 of it, or at most 4 times as far as PyTorch's fp32.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch_models import BUILTINS, mean_loss

BATCHES = {"mlp": 16, "gpt-tiny": 2, "resnet18": 4, "resnet50": 2, "gpt2": 1}
FLOOR, FACTOR = 1e-5, 4
Findings = dict[str, Tensor]  # "logits", "loss", and each parameter's gradient


class Case(NamedTuple):
    title: str
    model: str
    batch: int
    weights: Path
    network: nn.Module
    logits: Callable[[Tensor], Tensor]
    # A gradient of the network, under our name and in our shape.
    as_ours: Callable[[str, Tensor], tuple[str, Tensor]] = lambda name, tensor: (name, tensor)


def clear_kinks(network: nn.Module) -> None:
    """A ReLU whose input is within rounding of 0 flips, and moves a ResNet's gradients by up to a
    few percent, which could hide a bug. So each channel is moved well to one side of 0."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.bias.data += torch.where(torch.arange(norm.num_features) % 3 > 0, 4.5, -4.5)


def builtin_case(model: str, scratch: Path, without_kinks: bool) -> Case:
    network = BUILTINS[model].build()
    # Ones and zeros in the norms would hide a weight or a statistic that is never read.
    for tensor in network.state_dict().values():
        if tensor.dim() == 1:
            tensor += 0.1 * torch.rand_like(tensor)
    if without_kinks:
        clear_kinks(network)
    title = f"`{model}`, clear of kinks" if without_kinks else f"`{model}`"
    weights = scratch / "weights.safetensors"
    save_file(network.state_dict(), weights)
    return Case(title, model, BATCHES[model], weights, network, network)


def public_gpt2(folder: Path) -> Case:
    from transformers import GPT2LMHeadModel

    network = GPT2LMHeadModel.from_pretrained(folder, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)

    def as_ours(name: str, tensor: Tensor) -> tuple[str, Tensor]:
        is_conv1d = ".c_" in name and tensor.dim() == 2
        return name.removeprefix("transformer."), tensor.T if is_conv1d else tensor

    def logits(tokens: Tensor) -> Tensor:
        scores: Tensor = network(tokens, use_cache=False).logits
        return scores

    return Case("Public GPT-2, `transformers`", "gpt2", 1, folder, network, logits, as_ours)


def torchvision_name(name: str) -> str:
    """For a name in transformers' ResNet."""
    name = re.sub(
        r"resnet\.encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name
    ).replace("resnet.embedder.embedder", "layer.0")
    for theirs, ours, place in (("convolution", "conv", 0), ("normalization", "bn", 1)):
        name = name.replace(f"shortcut.{theirs}", f"downsample.{place}")
        for index in range(2):
            name = name.replace(f"layer.{index}.{theirs}", f"{ours}{index + 1}")
    return name.replace("classifier.1", "fc")


def public_resnet18(folder: Path) -> Case:
    from transformers import ResNetConfig, ResNetForImageClassification

    shape = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    network = ResNetForImageClassification(ResNetConfig(**shape, num_labels=1000))
    stored = load_file(folder / "model.safetensors")
    network.load_state_dict({name: stored[torchvision_name(name)] for name in network.state_dict()})
    return Case(
        "Public ResNet-18, `transformers`",
        "resnet18-imagenet",
        2,
        folder,
        network,
        lambda images: network(images).logits,
        lambda name, tensor: (torchvision_name(name), tensor),
    )


def run_torch(case: Case, inputs: Tensor, labels: Tensor, dtype: torch.dtype) -> Findings:
    network = case.network.to(dtype)
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    statistics = [buffer.clone() for buffer in network.buffers()]
    with torch.no_grad():
        network.eval()
        logits = case.logits(inputs).view(labels.numel(), -1)
    network.train()
    loss = mean_loss(case.logits(inputs), labels)
    loss.backward()
    found = ((name, each.grad) for name, each in network.named_parameters())
    gradients = dict(case.as_ours(name, grad) for name, grad in found if grad is not None)
    network.zero_grad()
    for buffer, before in zip(network.buffers(), statistics, strict=True):
        buffer.copy_(before)
    return {"logits": logits, "loss": loss.detach(), **gradients}


def run_ours(args: argparse.Namespace, case: Case, inputs: Tensor, labels: Tensor) -> Findings:
    samples, out = args.scratch / "samples.safetensors", args.scratch / "out.safetensors"
    save_file({"inputs": inputs.float(), "labels": labels.float()}, samples)
    command = [str(args.build / "bench" / "probe"), "--no-tune", f"--device={args.device}"]
    command += [f"--model={case.model}", f"--batch={case.batch}", f"--threads={args.threads}"]
    command += [f"--weights={case.weights}", f"--samples={samples}", f"--out={out}"]
    if subprocess.run([*command, *(f"--pin={pin}" for pin in args.pin)], check=False).returncode:
        sys.exit(f"the probe failed on {case.model}")
    return dict(load_file(out))


def distances(found: Findings, exact: Findings) -> list[float]:
    """Of the logits, the loss, all gradients together, and the worst tensor of them."""
    if found.keys() != exact.keys():
        sys.exit(f"only one side has {sorted(found.keys() ^ exact.keys())}")
    errors = torch.stack([(found[name].double() - exact[name]).norm() for name in exact])
    norms = torch.stack([tensor.double().norm() for tensor in exact.values()])
    together = errors[2:].norm() / norms[2:].norm()
    # A bias whose effect the next norm cancels has a gradient of 0, and no scale of its own.
    worst = (errors[2:] / norms[2:].clamp(min=0.1 * norms[2:].mean())).max()
    return [float(value) for value in (*(errors / norms)[:2], together, worst)]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(args: argparse.Namespace, case: Case) -> bool:
    builtin = BUILTINS[case.model]
    inputs, labels = builtin.random_inputs(case.batch), builtin.random_labels(case.batch)
    found = run_ours(args, case, inputs, labels)
    peer = run_torch(case, inputs, labels, torch.float32)
    exact = run_torch(case, inputs, labels, torch.float64)
    pairs = list(zip(distances(found, exact), distances(peer, exact), strict=True))
    passed = all(ours <= max(FLOOR, FACTOR * theirs) for ours, theirs in pairs)
    cells = [f"{ours:.1e} ({theirs:.1e})" for ours, theirs in pairs]
    print_row(case.title, str(case.batch), *cells, "agrees" if passed else "DIFFERS")
    return passed


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model",
        action="append",
        choices=BATCHES,
        help="with random weights; may be repeated (default: all, unless a folder is named)",
    )
    parser.add_argument("--gpt2", type=Path, metavar="DIR", help="of openai-community/gpt2")
    parser.add_argument("--resnet18", type=Path, metavar="DIR", help="of timm/resnet18.a1_in1k")
    parser.add_argument("--pin", action="append", default=[], metavar="KNOB=VALUE")
    parser.add_argument("--device", default="cpu", help="ours; PyTorch stays on the CPU")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    return parser.parse_args()


def main() -> None:
    args = read_arguments()
    torch.set_num_threads(args.threads)
    headings = ["Model", "Batch", "Logits", "Loss", "Gradients", "Worst tensor", "Verdict"]
    print(f"Distances from PyTorch {torch.__version__} in fp64: ours (and its own fp32's)")
    print_row(*headings)
    print_row(*["---"] * len(headings))
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        for model in args.model or ([] if args.gpt2 or args.resnet18 else BATCHES):
            for without_kinks in (False, True) if BUILTINS[model].takes_images else (False,):
                torch.manual_seed(args.seed)
                verdicts.append(compare(args, builtin_case(model, args.scratch, without_kinks)))
        for folder, make_case in ((args.resnet18, public_resnet18), (args.gpt2, public_gpt2)):
            torch.manual_seed(args.seed)
            verdicts += [compare(args, make_case(folder))] if folder else []
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
