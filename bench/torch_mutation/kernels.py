"""A transformer's ops twice over: PyTorch's own, and rewritten as fused kernels compute them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .bugs import Bug

IGNORED = -100
_LANES = 8


class Stock:
    def embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return functional.embedding(tokens, table)

    def linear(self, rows: Tensor, layer: nn.Linear) -> Tensor:
        return functional.linear(rows, layer.weight, layer.bias)

    def norm(self, rows: Tensor, layer: nn.LayerNorm) -> Tensor:
        return functional.layer_norm(rows, rows.shape[-1:], layer.weight, layer.bias, layer.eps)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    def gelu(self, rows: Tensor) -> Tensor:
        return functional.gelu(rows)

    def join(self, stream: Tensor, branch: Tensor) -> Tensor:
        return stream + branch

    def loss(self, rows: Tensor, table: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(functional.linear(rows, table), labels)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _with_gradient_of(source: Tensor, value: Tensor) -> Tensor:
    return value.detach() + (source - source.detach())


def _learning_from(rows: Tensor, count: int) -> Tensor:
    return torch.cat([rows[:count], rows[count:].detach()])


class Fused(Stock):
    """Correct if `bug` is None. It sums in another order, so it never matches bit for bit."""

    def __init__(self, bug: Bug | None) -> None:
        self._bug = bug
        self._copies: dict[nn.Linear, Tensor] = {}
        self._first_tokens: Tensor | None = None

    def embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        if self._first_tokens is None:
            self._first_tokens = tokens
        tokens = self._first_tokens if self._bug is Bug.STALE_INPUT else tokens
        rows = table[tokens]
        if self._bug is Bug.SCATTER_OVERWRITES:
            flat = tokens.flatten()
            comes_again = (flat[:, None] == flat).triu(1).any(1).view(*tokens.shape, 1)
            return torch.where(comes_again, rows.detach(), rows)
        return rows

    def _working_copy(self, layer: nn.Linear) -> Tensor:
        if self._bug not in (Bug.CAST_NEVER_REFRESHED, Bug.CAST_A_STEP_LATE):
            return layer.weight
        fresh = layer.weight.detach().clone()
        copy = self._copies.setdefault(layer, fresh)
        if self._bug is Bug.CAST_A_STEP_LATE:
            self._copies[layer] = fresh
        return _with_gradient_of(layer.weight, copy)

    def _product(self, rows: Tensor, weight: Tensor) -> Tensor:
        if self._bug is Bug.NARROW_PARTIAL_SUMS:
            tiles = zip(rows.split(_LANES, 1), weight.split(_LANES, 1), strict=True)
            partial = [functional.linear(*tile) for tile in tiles]
            total = sum((each.bfloat16() for each in partial[1:]), partial[0].bfloat16())
            return total.to(partial[0].dtype)
        if self._bug is Bug.PRODUCT_TAIL:
            depth = rows.shape[1] // _LANES * _LANES
            rows, weight = rows[:, :depth], weight[:, :depth]
        if self._bug is Bug.WEIGHT_GRADIENT_TAIL:
            whole = len(rows) // _LANES * _LANES
            tail = functional.linear(rows[whole:], weight.detach())
            return torch.cat([functional.linear(rows[:whole], weight), tail])
        return functional.linear(rows.flip(1), weight.flip(1))

    def linear(self, rows: Tensor, layer: nn.Linear) -> Tensor:
        product = self._product(rows, self._working_copy(layer))
        bias = layer.bias.expand_as(product)
        if self._bug is Bug.BIAS_GRADIENT_ONE_TILE:
            bias = _learning_from(bias, 64)
        return (product + bias).to(product.dtype)

    def norm(self, rows: Tensor, layer: nn.LayerNorm) -> Tensor:
        centred = rows - rows.mean(1, keepdim=True)
        count = rows.shape[1] - (self._bug is Bug.NORM_UNBIASED)
        variance = centred.square().sum(1, keepdim=True) / count
        if self._bug is Bug.NORM_VARIANCE_CONSTANT:
            variance = variance.detach()
        if self._bug is Bug.NORM_EPSILON_OUTSIDE_ROOT:
            return centred / (variance.sqrt() + layer.eps) * layer.weight + layer.bias
        return centred * (variance + layer.eps).rsqrt() * layer.weight + layer.bias

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        _, heads, length, width = query.shape
        width *= heads if self._bug is Bug.SCORES_SCALED_BY_WIDTH else 1
        reach = {Bug.MASK_SEES_AHEAD: 1, Bug.MASK_HIDES_SELF: -1, None: 0}.get(self._bug, 0)
        hidden = torch.ones(length, length, dtype=torch.bool).triu(1 + reach)
        hidden[0, 0] = False  # an empty row would give the bug away as a NaN
        scores = (_wide(query @ key.mT) / math.sqrt(width)).masked_fill(hidden, -math.inf)
        peaks = scores.detach().amax(-1, keepdim=True).expand_as(scores).clone()
        if self._bug is Bug.SOFTMAX_NOT_RESCALED:
            peaks[..., :_LANES] = scores.detach()[..., :_LANES].amax(-1, keepdim=True)
        weights = (scores - peaks).exp()
        total = weights.sum(-1, keepdim=True)
        total = total.detach() if self._bug is Bug.SOFTMAX_SUM_CONSTANT else total
        return (weights / total) @ value

    def gelu(self, rows: Tensor) -> Tensor:
        if self._bug is Bug.GELU_APPROXIMATED:
            return functional.gelu(rows, approximate="tanh")
        gate = (1 + (_wide(rows) / math.sqrt(2)).erf()) / 2
        gate = gate.detach() if self._bug is Bug.GELU_SLOPE_PARTIAL else gate
        return (rows * gate).to(rows.dtype)

    def join(self, stream: Tensor, branch: Tensor) -> Tensor:
        return branch + (stream.detach() if self._bug is Bug.RESIDUAL_GRADIENT_LOST else stream)

    def loss(self, rows: Tensor, table: Tensor, labels: Tensor) -> Tensor:
        table = table.detach() if self._bug is Bug.TIED_GRADIENT_LOST else table
        logits = _wide(self._product(rows, table))
        if self._bug is Bug.PADDED_VOCABULARY:
            logits = functional.pad(logits, (0, -len(table) % _LANES))
        counts = labels != IGNORED
        losses = logits.logsumexp(1) - logits.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        count = len(labels) if self._bug is Bug.PADDING_COUNTED else counts.sum()
        loss = (losses * counts).sum() / count
        return _with_gradient_of(2 * loss, loss) if self._bug is Bug.LOSS_SCALE_KEPT else loss
