"""The default bundle's networks. Like all ours, they take RGB from 0 to 255."""

from itertools import pairwise
from typing import ClassVar

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from glaucoscope.models.config import Part
from glaucoscope.models.vocabulary import Condition, Kind


class Network(nn.Module):
    outputs: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]] = ()  # heads that a bundle of format 1 lacks

    def respond(self, batch: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """What the task's losses are computed from."""
        outputs: tuple[Tensor, ...] = self(batch["pixels"].float())
        return outputs

    def freeze(self, stages: int) -> None:
        """Keeps the backbone's first stages as they are, where the network has such."""


class _Pyramid(Network):
    """A timm backbone with a feature pyramid from stride 32 down to the last of `widths`."""

    def __init__(
        self, backbone: str, pretrained: bool, widths: tuple[int, ...], drop_path: float = 0.0
    ) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, drop_path_rate=drop_path
        )
        channels = self.backbone.feature_info.channels()[::-1]  # type: ignore[union-attr,operator]
        self.deepest: int = channels[0]
        self.context = nn.Linear(channels[0], widths[0])
        entering = (widths[0], *widths[:-1])
        self.lateral = nn.ModuleList(
            _block(source, width, 1) for source, width in zip(channels, entering, strict=False)
        )
        self.merge = nn.ModuleList(_block(wide, narrow, 3) for wide, narrow in pairwise(widths))

    def freeze(self, stages: int) -> None:
        last = self.backbone.feature_info.module_name()[stages - 1] if stages else None  # type: ignore[union-attr,operator]
        names = [name for name, _ in self.backbone.named_parameters()]
        count = max(
            (n + 1 for n, name in enumerate(names) if name.startswith(f"{last}.")), default=0
        )
        for number, weights in enumerate(self.backbone.parameters()):
            weights.requires_grad_(number >= count)

    def pyramid(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The pooled deepest features, and the merged maps from stride 16 down."""
        features = self.backbone(pixels)[::-1]
        pooled = features[0].mean((2, 3))
        merged = self.lateral[0](features[0]) + self.context(pooled)[:, :, None, None]
        maps = []
        for lateral, merge, feature in zip(
            self.lateral[1:], self.merge, features[1:], strict=False
        ):
            merged = merge(F.interpolate(merged, scale_factor=2.0) + lateral(feature))
            maps.append(merged)
        return pooled, maps


class Surveyor(_Pyramid):
    """Looks at the whole frame: what it shows, which eye, and where the disc is.

    `disc` holds, for each cell of a grid, the logit that the disc's centre lies there, the
    centre's offset in cells and the log of the diameter in cells. `absent` is the logit that
    competes with all the cells. `fovea` and `no_fovea` are alike, without a diameter. `turned` and
    `several` are the logits of a frame on its side, and of more than one eye in the picture.
    """

    outputs = ("kind", "right_eye", "absent", "disc", "turned", "several", "no_fovea", "fovea")
    optional = ("layout.", "fovea.")

    def __init__(self, part: Part, pretrained: bool) -> None:
        super().__init__(part.architecture, pretrained, widths=(64, 64, 48))
        self.whole = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.deepest, len(Kind) + 2))
        self.disc = nn.Conv2d(48, 4, 1)
        self.layout = nn.Linear(self.deepest, 3)
        self.fovea = nn.Conv2d(48, 3, 3, padding=1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        exposure = pixels.mean((1, 2, 3), keepdim=True) + 4
        pooled, maps = self.pyramid(((pixels / exposure).clamp(max=5) - 1) * 1.25)
        with torch.autocast(pixels.device.type, enabled=False):
            pooled, finest = pooled.float(), maps[-1].float()
            whole, layout = self.whole(pooled), self.layout(pooled)
            disc = whole[:, :-2], whole[:, -2], whole[:, -1], self.disc(finest)
            return *disc, layout[:, 0], layout[:, 1], layout[:, 2], self.fovea(finest)


class _NearDisc(nn.Module):
    """Fades the features toward the crop's edge. Left alone, the classifier spreads its evidence
    over the background, which tight crops lack and which says more of the camera."""

    def forward(self, features: Tensor) -> Tensor:
        cells = features.shape[-1]
        steps = (torch.arange(cells, device=features.device) + 0.5) / cells - 0.5
        radius = (steps[:, None].square() + steps.square()).sqrt()
        return features * ((0.40 - radius) / 0.12).clamp(0, 1).to(features.dtype)


class Strangeness(nn.Module):
    """The Mahalanobis distance of pooled features from the training data's, under a Gaussian with
    a few free directions and one variance for the rest. The median training crop has 1."""

    DIRECTIONS = 96

    def __init__(self, features: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(features))
        self.axes = nn.Buffer(torch.zeros(features, self.DIRECTIONS))
        self.precision = nn.Buffer(torch.ones(self.DIRECTIONS + 1))

    def _squares(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        along = centred @ self.axes
        rest = (centred - along @ self.axes.T).square().mean(1, keepdim=True)
        return torch.cat([along.square(), rest], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        return (self._squares(features) * self.precision).sum(1).sqrt()

    def fit(self, features: Tensor) -> None:
        """One half finds the directions and the other their spread, or new crops would all
        seem strange."""
        first, second = features.chunk(2)
        self.centre.copy_(first.mean(0))
        axes = torch.linalg.svd(first - self.centre, full_matrices=False).Vh[: self.DIRECTIONS]
        self.axes.zero_()[:, : len(axes)] = axes.T
        self.precision.copy_(1 / (self._squares(second).mean(0) + 1e-8))
        self.precision[-1] *= self.DIRECTIONS  # the rest weighs as much as the directions
        self.precision.div_(self(second).median().square() + 1e-8)


class Examiner(_Pyramid):
    """Looks at the disc crop: outlines, gradability, and glaucoma with its heatmap.

    `masks` holds the logits of disc and cup at a quarter of the input's size. The glaucoma logit
    is the mean of `heatmap`, which makes that map the Grad-CAM of the last convolution.
    """

    outputs = ("masks", "condition", "glaucoma", "heatmap", "strangeness")

    def __init__(self, part: Part, pretrained: bool) -> None:
        super().__init__(part.architecture, pretrained, widths=(96, 80, 40, 24), drop_path=0.15)
        self.masks = nn.Conv2d(24, 2, 3, padding=1)
        self.condition = nn.Sequential(
            nn.Linear(self.deepest + 6, 64), nn.ReLU(), nn.Linear(64, len(Condition))
        )
        self.evidence = nn.Sequential(*_block(80, 128, 1), _NearDisc())
        self.dropout = nn.Dropout2d(0.2)
        self.glaucoma = nn.Conv2d(128, 1, 1, bias=False)
        self.strangeness = Strangeness(self.deepest)

    def pooled(self, pixels: Tensor) -> Tensor:
        return self.pyramid(_standardise(pixels)[0])[0]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        standard, levels = _standardise(pixels)
        pooled, maps = self.pyramid(standard)
        evidence = self.dropout(self.evidence(maps[0]))
        with torch.autocast(pixels.device.type, enabled=False):
            heatmap = self.glaucoma(evidence.float())[:, 0] * 8  # few cells hold the evidence
            condition = self.condition(torch.cat([pooled.float(), levels], dim=1))
            masks, strangeness = self.masks(maps[-1].float()), self.strangeness(pooled.float())
            return masks, condition, heatmap.mean((1, 2)), heatmap, strangeness


def _standardise(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Removes each channel's level and contrast, which say more of the camera than of the eye.

    They are measured over the disc alone, so that a tight crop gives the same values, and are
    returned too, since gradability depends on them.
    """
    margin = pixels.shape[-1] // 5
    middle = pixels[:, :, margin:-margin:2, margin:-margin:2]
    mean = middle.mean((2, 3), keepdim=True)
    spread = (middle - mean).square().mean((2, 3), keepdim=True).add(16).sqrt()
    inside = pixels.sum(1, keepdim=True).clamp(max=1)
    standard = ((pixels - mean) / (spread + spread.mean(1, keepdim=True)) * 2).clamp(-4, 4)
    levels = torch.cat([(mean + 8).log() - 4.5, spread.log() - 3], dim=1).flatten(1)
    return standard * inside, levels * 3


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
