"""Training in bfloat16 where the hardware gains from it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def best_precision() -> str:
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"


class _FloatOnCpu(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu:
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


@contextmanager
def depthwise_in_float(network: nn.Module) -> Iterator[None]:
    """On a CPU, bfloat16 depthwise gradients are so slow that they halve the training speed."""
    layers = [layer for layer in network.modules() if type(layer) is nn.Conv2d and layer.groups > 1]
    for layer in layers:
        layer.__class__ = _FloatOnCpu
    try:
        yield
    finally:
        for layer in layers:
            layer.__class__ = nn.Conv2d
