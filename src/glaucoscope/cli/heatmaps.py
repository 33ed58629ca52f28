"""`glaucoscope heatmaps`."""

from pathlib import Path
from typing import Annotated

import typer

from glaucoscope.cli.common import Overwrite, say
from glaucoscope.core.errors import UsageError, need_extra


def heatmaps(
    image: Annotated[Path, typer.Argument(help="One photograph.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .png or .jpg.")],
    model: Annotated[
        list[str] | None, typer.Option(metavar="BUNDLE", help="Repeat it to compare bundles.")
    ] = None,
    blocks: Annotated[
        bool, typer.Option("--blocks", help="A map for each block of a paper's classifier.")
    ] = False,
    stretch: Annotated[
        bool, typer.Option("--stretch", help="Draw each map's peak hottest, however weak it is.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw the Grad-CAM maps of several bundles, or of a network's blocks, side by side."""
    import numpy as np
    from PIL import Image

    from glaucoscope.core.geometry import Array
    from glaucoscope.core.risk import percent
    from glaucoscope.io.images import read_photo
    from glaucoscope.io.outputs import check_picture
    from glaucoscope.models.bundle import named
    from glaucoscope.pipeline.classify import scaled_heatmap
    from glaucoscope.render.drawing import brightened, with_heat
    from glaucoscope.render.overlay_layout import draw_strip
    from glaucoscope.screener import Screener

    check_picture(output, image, overwrite)
    panels: dict[str, Array] = {}
    for number, name in enumerate(model or ["default"], start=1):
        screener = Screener(named(name))
        result = screener.screen(image)
        if result.heatmap is None or result.probability is None:
            raise UsageError(f"{image} has no heatmap. {result.reason}")
        photo, window = read_photo(image, frame=result.frame), result.heatmap.window
        crop = brightened(photo.cut(window, 300))
        panels.setdefault("Input", crop)
        maps = {f"{number}. {result.model[:24]}: {percent(result.probability)}": result.heatmap}
        if blocks:
            need_extra("train", "timm", "onnxscript")
            from glaucoscope.training.networks.gradcam import block_maps

            found = block_maps(
                screener.bundle, photo.cut(window, screener.bundle.classifier.part.size)
            )
            logit = np.array(result.logit)
            maps = {
                f"{number}. {result.model[:22]}, block {block}": scaled_heatmap(
                    values, logit, window
                )
                for block, values in enumerate(found, start=1)
            }
        panels |= {
            label: with_heat(crop, heatmap.stretched() if stretch else heatmap)
            for label, heatmap in maps.items()
        }
    Image.fromarray(draw_strip(panels)).save(output)
    say(f"Wrote {output}.")
