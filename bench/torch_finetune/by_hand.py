"""A configuration, set with PyTorch alone."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

Config = Mapping[str, str]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ATTENTION = ("cudnn", "flash", "mem_efficient", "math")


def space_of(has_convolutions: bool, pin: str) -> dict[str, list[str]]:
    """On a CPU, attention with dropout has one kernel."""
    on_gpu = DEVICE == "cuda"
    has_bf16 = on_gpu or torch.cpu._is_avx512_bf16_supported()
    most = torch.get_num_threads()
    space = {
        "precision": ["fp32", *["tf32"] * on_gpu, *["bf16"] * has_bf16],
        "compile": ["eager", "blocks", "default", *["reduce-overhead"] * on_gpu, "max-autotune"],
        "optimizer": ["per-tensor", "foreach", "fused"],
        "layout": ["nchw", *["nhwc"] * has_convolutions],
        "attention": ["auto", *(ATTENTION if on_gpu and not has_convolutions else ())],
        "threads": [str(n) for n in ([most] if on_gpu else [most, most // 2]) if n],
    }
    for term in filter(None, pin.split(",")):
        knob, _, value = term.partition("=")
        is_ban, knob = knob.endswith("!"), knob.removesuffix("!")
        space[knob] = [each for each in space[knob] if (each == value) != is_ban]
    return space


def configurations(space: Mapping[str, list[str]]) -> list[Config]:
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]


def set_form(optimizer: torch.optim.Optimizer, form: str) -> None:
    for group in optimizer.param_groups:
        group.update(foreach=form == "foreach", fused=form == "fused")
    for state in optimizer.state.values():
        state["step"] = state["step"].to(DEVICE if form == "fused" else "cpu")


def switch(model: Any, blocks: Iterable[nn.Module], config: Config | None) -> None:
    if config is None:
        return
    torch.set_num_threads(int(config["threads"]))
    torch.backends.cuda.matmul.allow_tf32 = config["precision"] != "fp32"
    for kernel in ATTENTION:
        enable = getattr(torch.backends.cuda, f"enable_{kernel}_sdp")
        enable(config["attention"] in ("auto", kernel))
    if config["layout"] == "nhwc":
        model.to(memory_format=torch.channels_last)
    if config["compile"] == "blocks":
        for block in blocks:
            block.compile()
    elif config["compile"] != "eager":
        model.compile(mode=config["compile"])
    if config["precision"] == "bf16":
        model.forward = torch.autocast(DEVICE, torch.bfloat16)(model.forward)
