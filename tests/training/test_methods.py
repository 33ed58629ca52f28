import json
import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import SAMPLE, SAMPLE_DISC, encoded, put, records, run, small_clinic
from PIL import Image, ImageDraw

from glaucoscope.core.geometry import Box, Point
from glaucoscope.io.manifest import read_cases

needs_training = pytest.mark.skipif(not find_spec("lightning"), reason="needs the train extra")
MEDINOID = [
    f"medinoid-{net}-{kind}" for net in ("vgg16", "resnet152", "inceptionv4") for kind in "bm"
]
TINY = {
    "pretrained": "false",
    "size": 96,
    "epochs": 1,
    "steps_per_epoch": 1,
    "batch": 2,
    "learning_rate": 1e-7,
}


def test_the_rules_ignore_a_bright_fringe_and_a_speck(here):
    eye = Image.new("RGB", (1200, 1000))
    draw = ImageDraw.Draw(eye)
    draw.ellipse((120, 20, 1080, 980), (170, 70, 30))
    draw.arc((120, 20, 1080, 980), 150, 210, "white", 30)
    draw.ellipse((798, 448, 802, 452), "white")
    draw.ellipse(disc := Box.around(Point(400, 520), 140), (250, 210, 150))
    files = (
        put("eye.png", encoded(eye, "PNG")),
        put("black.png", encoded(Image.new("RGB", (9, 9)), "PNG")),
    )
    found, black, gone = records(
        run("propose", *files, "gone.png", "--format", "jsonl", "--steps", "steps")
    )
    assert Box(*found["disc"]["box"]).iou(disc) > 0.5
    assert (black["disc"], gone["status"], len(list(Path("steps").iterdir()))) == (None, "error", 2)


def test_proposals_are_a_manifest_that_keeps_the_labels(here, retina):
    manifest = small_clinic(here / "clinic", retina, 2)
    assert run("propose", manifest, "-o", "elsewhere/boxes.csv").exit_code == 0
    cases = read_cases([Path("elsewhere/boxes.csv")])
    assert [(c.entry.path.is_file(), c.glaucoma, c.box is not None) for c in cases] == [
        (True, False, True),
        (True, True, True),
    ]


def test_the_rules_pair_with_the_default_classifier(screener):
    (record,) = records(run("screen", SAMPLE, "--localiser", "rules", "--format", "jsonl"))
    assert (record["model"], record["decision"]) == (f"{screener.bundle.name}+rules", "no_refer")
    assert record["model_digest"] != screener.bundle.digest
    assert math.dist(Box(*record["disc"]["box"]).centre, SAMPLE_DISC) < 25


def test_stretching_shows_where_a_healthy_eyes_faint_heat_lies(here):
    def colour(*options):
        assert run("heatmaps", SAMPLE, "--overwrite", "-o", "map.png", *options).exit_code == 0
        return np.ptp(np.array(Image.open("map.png"))[:, -316:], axis=2).max()

    assert colour() < 60 < 120 < colour("--stretch")


@pytest.fixture(scope="module")
def boxed(tmp_path_factory, retina):
    folder = tmp_path_factory.mktemp("boxed")
    manifest = small_clinic(folder, retina, 8)
    header, *rows = manifest.read_text().splitlines()
    put(
        manifest,
        "\n".join(
            [
                f"{header},split",
                *(f"{row},{'val' if n > 3 else 'train'}" for n, row in enumerate(rows)),
            ]
        ),
    )
    assert run("propose", manifest, "-o", folder / "boxes.csv").exit_code == 0
    return folder / "boxes.csv"


def train(manifest, recipe, **changes):
    options = [f"--set={key}={value}" for key, value in (TINY | changes).items()]
    outcome = run("train", manifest, "--recipe", recipe, "-o", "bundle", *options)
    assert outcome.exit_code == 0, outcome.stderr


@needs_training
@pytest.mark.parametrize("recipe", [*MEDINOID, "twostage-classifier"])
def test_each_classifier_trains_exports_and_screens(here, boxed, recipe):
    changes = {"input": "centre"} if recipe.endswith("-b") else {}
    changes |= {"size": 64} if "vgg" in recipe else {}
    changes |= {"backbone": "resnet18"} if recipe == "medinoid-resnet152-b" else {}
    train(boxed, recipe, **changes)
    (record,) = records(
        run("screen", SAMPLE, "--model", "bundle", "--format", "jsonl", "--overlays", "out")
    )
    assert (record["status"], record["eye"], record["disc"]["outline"]) == ("ok", "left", None)
    assert record["vcdr"] is record["cup"] is record["rim"] is None
    assert 0 < record["probability"] < 1
    assert sorted(path.name for path in Path("bundle").glob("*.onnx")) == ["classify.onnx"]
    card = Path("bundle/MODEL_CARD.md").read_text("utf-8")
    assert "paper's" in card
    assert "The gate learned" not in card
    ((epoch,),) = json.loads(Path("bundle/curves.json").read_text()).values()
    assert {"train glaucoma", "val glaucoma", "train accuracy", "val accuracy"} <= epoch.keys()
    if "backbone" in changes:
        assert (
            run("heatmaps", SAMPLE, "--model", "bundle", "--blocks", "-o", "maps.png").exit_code
            == 0
        )
        assert (
            run(
                "evaluate", boxed, "--model", "bundle", "--localiser", "rules", "-o", "report"
            ).exit_code
            == 0
        )


@needs_training
def test_the_detector_trains_exports_and_finds_what_torchvision_finds(here, boxed):
    import torch

    from glaucoscope.core.preprocess import as_batch
    from glaucoscope.models.bundle import Bundle
    from glaucoscope.training.networks.trainable import TrainableModel

    text = boxed.read_text().replace("glaucoma", "unused", 1)  # boxes are all that it needs
    train(
        put(boxed.with_name("unlabelled.csv"), text),
        "twostage-detector",
        size=64,
        steps_per_epoch=2,
    )
    bundle = Bundle.load(Path("bundle"))
    picture = np.asarray(Image.open(SAMPLE).resize((64, 64)))
    rcnn = TrainableModel.inherited("detect", bundle).network.rcnn
    rcnn.rpn.nms_thresh, rcnn.rpn._post_nms_top_n["testing"] = 1, 32
    with torch.no_grad():
        (expected,) = rcnn(list(torch.from_numpy(as_batch([picture])) / 255))
    assert bundle.localiser.run([picture])["box"][0] * 64 == pytest.approx(
        expected["boxes"][0], abs=0.1
    )
    (record,) = records(run("screen", SAMPLE, "--localiser", "bundle", "--format", "jsonl"))
    assert record["model"].endswith("+bundle")


@needs_training
@pytest.mark.parametrize("backbone", ["vgg16", "resnet18", "inception_v4", "twostage"])
def test_our_grad_cam_is_the_grad_cam_packages(backbone, retina):
    import torch

    from glaucoscope.core.preprocess import as_batch
    from glaucoscope.training.networks.trainable import TrainableModel
    from glaucoscope.training.recipe import Architecture

    reference = pytest.importorskip("pytorch_grad_cam")
    torch.manual_seed(0)
    size = 64 if backbone == "vgg16" else 160
    network = TrainableModel.new(
        "classify", Architecture(backbone=backbone, pretrained=False, size=size)
    ).network.eval()
    pixels = torch.from_numpy(as_batch([np.asarray(retina.resize((size, size)))]))

    class Scores(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, pixels):
            return network.head(network.maps(pixels)[-1])

    with reference.GradCAM(Scores(), [network.backbone[-1]]) as cam:
        cam(pixels, [lambda scores: scores[1]])
        hooks = cam.activations_and_grads
        theirs = cam.get_cam_image(
            pixels, None, None, hooks.activations[0].numpy(), hooks.gradients[0].numpy()
        )
    ours = network(pixels)[1].detach().numpy()
    assert np.ptp(theirs) > 0
    assert ours / ours.size == pytest.approx(theirs, abs=1e-3 * float(np.abs(theirs).max()))
