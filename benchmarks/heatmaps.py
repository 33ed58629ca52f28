"""Whether the heatmap shows what the probability really rests on. Needs the train extra.

python benchmarks/heatmaps.py DATA_FOLDER [SPLIT [BUNDLE]]
"""

import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from robustness import chosen
from scipy.special import logit
from scipy.stats import spearmanr

from glaucoscope import Screener
from glaucoscope.core.geometry import Outline
from glaucoscope.core.preprocess import as_batch
from glaucoscope.executors.base import Executor
from glaucoscope.io.images import read_photo
from glaucoscope.training.networks.trainable import TrainableModel

BLANKED = 0.06  # of the crop, about a fifth of the disc


def blanked(crop, region):
    """Filled in from around it, since a black hole would itself be a finding."""
    return cv2.inpaint(crop, region.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def scrambled(screener):
    """Each layer's weights in a random order, which keeps their scale."""
    network = TrainableModel.inherited(screener.bundle.classifier.name, screener.bundle).network
    torch.manual_seed(0)
    for weights in network.parameters():
        if weights.ndim > 1:
            weights.data = weights.flatten()[torch.randperm(weights.numel())].view(weights.shape)
    return network


def log_odds(screener, crop):
    """From a whole screening of the crop, also where that ends in a retake for a poor view. A
    paper's probability comes from its classifier alone."""
    bundle = screener.bundle
    if not bundle.segments:
        return bundle.config.calibration.classifier * bundle.classifier.run([crop])["glaucoma"][0]
    grounds = screener.screen(crop).grounds
    return logit(grounds.probability) if grounds else np.nan


def measured(screener, random, outliner, numbered):
    """The figures of one referred eye with glaucoma, or nothing if its disc has no outline."""
    number, (path, result) = numbered
    if (outline := result.disc or outliner.screen(path).disc) is None:
        return None
    size, photo, heatmap = screener.bundle.classifier.part.size, read_photo(path), result.heatmap
    crop = photo.cut(heatmap.window, size)
    heat = cv2.resize(heatmap.values, (size, size), interpolation=cv2.INTER_CUBIC).clip(0)
    disc = Outline.of(heatmap.window.from_photo(outline.array) * size).coverage(size, size)
    whole, rng = log_odds(screener, crop), np.random.default_rng(number)
    y, x = np.indices(heat.shape)

    def drop(weights):
        """From blanking a round patch where `weights` peak."""
        row, column = np.unravel_index(weights.argmax(), weights.shape)
        region = (y - row) ** 2 + (x - column) ** 2 <= BLANKED * size**2 / np.pi
        return whole - log_odds(screener, blanked(crop, region))

    hottest = drop(cv2.blur(heat, (size // 5, size // 5)))
    on_disc = np.mean([drop(rng.random(heat.shape) * disc) for _ in range(3)])
    with torch.no_grad():
        noise = random(torch.from_numpy(as_batch([crop])))
    noise = noise[random.outputs.index("heatmap")][0].numpy()
    grad_cam = screener.bundle.classifier.run([crop])["heatmap"][0]
    pooled = grad_cam != 0  # the cells outside are zero whatever the weights
    alike = spearmanr(grad_cam[pooled], noise[pooled]).statistic
    return [hottest, on_disc, (heat * disc).sum() / heat.sum(), disc.mean(), alike]


def checks(screener, cases):
    paths, eyes, cool, hot = [case.entry.path for case in cases], [], [], []
    for case, result in zip(cases, Executor(screener.screen).map(paths), strict=True):
        if result.status == "ok":
            heatmap, referred = result.heatmap, result.decision == "refer"
            (hot if referred else cool).append(heatmap.values.max() / heatmap.full)
            if case.glaucoma and referred:
                eyes.append((case.entry.path, result))
    outliner = screener if screener.bundle.segments else Screener()
    measure = partial(measured, screener, scrambled(screener), outliner)
    rows = list(filter(None, Executor(measure).map(enumerate(eyes))))
    hottest, on_disc, share, area, alike = np.array(rows).T
    return {
        "referred eyes with glaucoma": len(rows),
        "fall of the log-odds on filling in the hottest patch": f"{np.nanmean(hottest):.2f}",
        "the same for a random patch on the disc": f"{np.nanmean(on_disc):.2f}",
        "eyes in which the hottest patch matters more": f"{(on_disc < hottest).mean():.0%}",
        "heat on the disc; the disc's share of the crop": f"{share.mean():.0%}; {area.mean():.0%}",
        "rank correlation with the Grad-CAM of scrambled weights": f"{np.nanmean(alike):.2f}",
        "peak, referred eyes: median; lowest": f"{np.median(hot):.2f}; {min(hot):.2f}",
        "peak, other eyes: median; highest": f"{np.median(cool):.2f}; {max(cool):.2f}",
    }


if __name__ == "__main__":
    cases = chosen(Path(sys.argv[1]), (*sys.argv[2:], "test")[0])
    for name, figure in checks(Screener(*sys.argv[3:]), cases).items():
        print(f"{name}: {figure}")
