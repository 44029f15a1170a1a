"""The built-in models in PyTorch. Their tensors are named as in cli/models.c."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode


def chain(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def perceptron() -> nn.Module:
    return chain(
        fc1=nn.Linear(784, 1024),
        relu1=nn.ReLU(inplace=True),
        fc2=nn.Linear(1024, 1024),
        relu2=nn.ReLU(inplace=True),
        fc3=nn.Linear(1024, 10),
    )


def convolution(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, window, stride=stride, padding=window // 2, bias=False)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.bottleneck = bottleneck
        self.outputs = 4 * width if bottleneck else width
        self.conv1 = convolution(inputs, width, *((1, 1) if bottleneck else (3, stride)))
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = convolution(width, width, 3, stride if bottleneck else 1)
        self.bn2 = nn.BatchNorm2d(width)
        if bottleneck:
            self.conv3 = convolution(width, self.outputs, 1)
            self.bn3 = nn.BatchNorm2d(self.outputs)
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != self.outputs:
            self.downsample.append(convolution(inputs, self.outputs, 1, stride))
            self.downsample.append(nn.BatchNorm2d(self.outputs))

    def forward(self, image: Tensor) -> Tensor:
        branch = self.bn2(self.conv2(self.bn1(self.conv1(image)).relu_()))
        if self.bottleneck:
            branch = self.bn3(self.conv3(branch.relu_()))
        joined: Tensor = branch.add_(self.downsample(image))
        return joined.relu_()


def resnet(depths: tuple[int, ...], bottleneck: bool, imagenet: bool) -> nn.Module:
    network = chain(
        conv1=convolution(3, 64, 7, 2) if imagenet else convolution(3, 64, 3),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1) if imagenet else nn.Identity(),
    )
    channels = 64
    for number, depth in enumerate(depths, start=1):
        stage = nn.Sequential()
        for stride in [min(number, 2), *[1] * (depth - 1)]:
            block = ResidualBlock(channels, 32 * 2**number, stride, bottleneck)
            stage.append(block)
            channels = block.outputs
        network.add_module(f"layer{number}", stage)
    network.add_module("avgpool", nn.AdaptiveAvgPool2d(1))
    network.add_module("flatten", nn.Flatten())
    network.add_module("fc", nn.Linear(channels, 1000 if imagenet else 10))
    return network


class CausalAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_width = width // heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        samples, length, width = tokens.shape
        query, key, value = (
            part.view(samples, length, -1, self.head_width).transpose(1, 2)
            for part in self.c_attn(tokens).split(width, dim=2)
        )
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        mixed: Tensor = self.c_proj(heads.transpose(1, 2).reshape(samples, length, width))
        return mixed


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = CausalAttention(width, heads)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = chain(
            c_fc=nn.Linear(width, 4 * width),
            gelu=nn.GELU(approximate="tanh"),
            c_proj=nn.Linear(4 * width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.ln_1(tokens))
        result: Tensor = tokens + self.mlp(self.ln_2(tokens))
        return result


class LanguageModel(nn.Module):
    def __init__(self, depth: int, width: int, heads: int, length: int, vocabulary: int) -> None:
        super().__init__()
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(length, width)
        self.h = nn.Sequential(*[TransformerBlock(width, heads) for _ in range(depth)])
        self.ln_f = nn.LayerNorm(width)
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        features = self.ln_f(self.h(self.wte(tokens) + self.wpe.weight))
        return functional.linear(features, self.wte.weight)


def pad_vocabulary(network: nn.Module) -> None:
    """To whole tiles, as model/graph.c pads ours: an odd width keeps products off tensor cores."""
    if isinstance(network, LanguageModel):
        network.wte = nn.Embedding(
            -(-network.wte.num_embeddings // 64) * 64, network.wte.embedding_dim
        )
        nn.init.normal_(network.wte.weight, std=0.02)


class Builtin(NamedTuple):
    build: Callable[[], nn.Module]
    batch: int
    shape: tuple[int, ...]  # of one sample
    classes: int
    takes_tokens: bool = False

    @property
    def takes_images(self) -> bool:
        return len(self.shape) == 3

    def random_inputs(self, batch: int) -> Tensor:
        return self.random_labels(batch) if self.takes_tokens else torch.randn(batch, *self.shape)

    def random_labels(self, batch: int) -> Tensor:
        return torch.randint(self.classes, (batch, *self.shape) if self.takes_tokens else (batch,))

    def step_flops(self, batch: int) -> int:
        """Of the products, convolutions and unmasked attention, forward and backward."""
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            logits = self.build()(self.random_inputs(batch))
            mean_loss(logits, self.random_labels(batch)).backward()
        return int(counter.get_total_flops())


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.view(labels.numel(), -1), labels.view(-1))


def language_model(depth: int, width: int, heads: int, length: int, vocabulary: int) -> Builtin:
    build = functools.partial(LanguageModel, depth, width, heads, length, vocabulary)
    return Builtin(build, 8, (length,), vocabulary, takes_tokens=True)


BUILTINS = {
    "mlp": Builtin(perceptron, 128, (784,), 10),
    "resnet18": Builtin(lambda: resnet((2, 2, 2, 2), False, False), 32, (3, 32, 32), 10),
    "resnet18-imagenet": Builtin(lambda: resnet((2, 2, 2, 2), False, True), 4, (3, 224, 224), 1000),
    "resnet50": Builtin(lambda: resnet((3, 4, 6, 3), True, True), 4, (3, 224, 224), 1000),
    "gpt-tiny": language_model(4, 256, 4, 128, 8192),
    "gpt2": language_model(12, 768, 12, 1024, 50257),
}
