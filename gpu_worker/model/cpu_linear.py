"""Frozen linear layers whose weights are laid out once for the CPU's bf16 matrix kernels.

`nn.Linear` repeats that layout at every call, which costs a third of a decoding step.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), packed, bias, "none", [], "")


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.packed = _pack(linear.weight)

    @cached_property
    def packed_transpose(self) -> Tensor:
        return _pack(self.weight.T)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return _WithInputGradient.apply(inputs, self)
        return _multiply(inputs, self.packed, self.bias)


class _WithInputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        return _multiply(inputs, layer.packed, layer.bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _multiply(gradients[0], ctx.layer.packed_transpose), None


def pack_linear_layers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, PackedLinear(child))
