import csv
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from conftest import SAMPLE, ellipse, put, records, run, small_clinic
from hypothesis import given, settings
from hypothesis import strategies as st

from glaucoscope.core.preprocess import as_batch, cut
from glaucoscope.io.images import read_photo
from glaucoscope.io.manifest import read_cases
from glaucoscope.models.bundle import Bundle
from glaucoscope.pipeline.measure import polar_rim_share, vertical_ratio

pytestmark = pytest.mark.skipif(not find_spec("lightning"), reason="needs the train extra")

BRIEF = """
description = "A few steps"
[[rounds]]
network = "examine"
relabel = true
epochs = 3
steps_per_epoch = 2
batch = 4
learning_rate = 1e-5
consistency = 0.4
"""


@pytest.fixture
def clinic(here, retina):
    put("brief.toml", BRIEF)
    return small_clinic(here / "clinic", retina, 32)


def train(manifest, output, *options):
    return run("train", manifest, "--recipe", "brief.toml", "-o", output, *options)


def test_the_shipped_heatmap_is_autograds_grad_cam(screener):
    import torch

    from glaucoscope.training.networks.default import Examiner
    from glaucoscope.training.networks.export import load_weights

    model = screener.bundle.classifier
    network = Examiner(model.part, pretrained=False).eval()
    load_weights(network, screener.bundle.read("examine.onnx"))
    crop = cut(read_photo(SAMPLE).raster, screener.screen(SAMPLE).heatmap.window, model.part.size)
    seen = []
    network.evidence.register_forward_hook(lambda _, __, output: seen.append(output))
    logit = network(torch.from_numpy(as_batch([crop])))[2]
    (gradient,) = torch.autograd.grad(logit.sum(), seen)
    grad_cam = (gradient.mean((2, 3), keepdim=True) * seen[0]).sum(1).detach().numpy()
    heatmap = model.run([crop])["heatmap"]
    assert np.ptp(heatmap) > 1
    assert heatmap == pytest.approx(grad_cam * heatmap.size, abs=0.01)


def test_an_interrupted_run_resumes_to_the_very_same_bundle(clinic, monkeypatch):
    from glaucoscope.training.tasks.examine import ExamineTask

    whole = train(clinic, "whole", "--name", "local")
    assert whole.exit_code == 0, whole.stderr
    losses, calls = ExamineTask.losses, []

    def counted(task, outputs, batch):
        calls.append(task.augment)
        if sum(calls) == 4 and task.augment:  # the second epoch's last step
            raise OSError("power cut")
        return losses(task, outputs, batch)

    monkeypatch.setattr(ExamineTask, "losses", counted)
    assert train(clinic, "resumed", "--name", "local").exit_code == 3
    assert "other data or settings" in train(clinic, "resumed", "--seed", 1).stderr
    assert "Resuming" in train(clinic, "resumed", "--name", "local", "--loaders", 1).stderr
    assert sum(calls) == 4 + 4  # the first epoch is not repeated
    resumed, default = Bundle.load(Path("resumed")), Bundle.load()
    assert resumed.digest == Bundle.load(Path("whole")).digest
    assert resumed.read("examine.onnx") != default.read("examine.onnx")
    assert not Path("resumed.work").exists()
    (record,) = records(run("screen", SAMPLE, "--model", "resumed", "--format", "jsonl"))
    assert (record["status"], record["model"]) == ("ok", "local")
    assert "Singapore Eye Research Institute" in Path("resumed/MODEL_CARD.md").read_text("utf-8")
    assert b"site-packages" not in resumed.read("examine.onnx")


def test_each_source_is_scored_by_a_model_that_never_met_it(clinic):
    assert train(clinic, "out", "--leave-one-source-out", "--only", "without-south").exit_code == 0
    outcome = train(clinic, "out", "--leave-one-source-out")
    assert outcome.exit_code == 0, outcome.stderr
    assert outcome.stderr.count("Round 1") == 2  # south's model was not trained again
    assert "| north | all |" in outcome.stdout
    with Path("out/predictions.csv").open() as stream:
        models = {row["image"]: row["model"] for row in csv.DictReader(stream)}
    assert models == {case.file: f"without-{case.source}" for case in read_cases([clinic])}
    run("evaluate", clinic, "--model", "out/without-north", "-o", "report")
    assert sum(json.loads(Path("report/metrics.json").read_text())["overlap"].values()) == 16
    assert (
        run("evaluate", clinic, "--predictions", "out/predictions.csv", "-o", "all").exit_code == 0
    )


def test_both_tasks_train_a_new_network_and_stop_early(clinic, screener, tmp_path):
    from glaucoscope.training.data.partition import learning_rows
    from glaucoscope.training.loop import Settings
    from glaucoscope.training.recipe import Recipe
    from glaucoscope.training.rounds import TrainingRun

    design = {"backbone": "mobilenetv3_small_050", "pretrained": False, "size": 64}
    plan = {"epochs": 4, "steps_per_epoch": 8, "batch": 8, "learning_rate": 3e-3}
    rounds = [plan | {"network": name} for name in ("survey", "examine")]
    rounds.append(rounds[1] | {"epochs": 30, "patience": 1, "learning_rate": 1.0})
    recipe = Recipe(description="", networks={"survey": design, "examine": design}, rounds=rounds)
    box = screener.screen(SAMPLE).disc.box
    lines = [f"{put(f'{n}.jpg')},{n % 2},{','.join(map(str, box))}" for n in range(20)]
    manifest = put("boxes.csv", "\n".join(["image,glaucoma,box_x0,box_y0,box_x1,box_y1", *lines]))
    training = TrainingRun(recipe, None, learning_rows(read_cases([manifest]), 0), Settings())
    survey, examine, wild = (training.fit(n, r, tmp_path) for n, r in enumerate(recipe.rounds))
    assert survey[-1]["train"] < 0.9 * survey[0]["train"]
    assert examine[-1]["train condition"] < examine[0]["train condition"]
    assert len(wild) < 30
    assert training.fit(2, recipe.rounds[2], tmp_path) == wild  # and it is not resumed


def test_copies_without_a_source_set_the_decision(clinic):
    put("brief.toml", BRIEF + 'leave_out = [["north"], ["south"], ["absent"]]\nresolution = 160')
    outcome = train(clinic, "out", "--set", "epochs=1")
    assert outcome.exit_code == 0, outcome.stderr
    assert "as a mean over the sources" in outcome.stderr
    unseen = Path("out/MODEL_CARD.md").read_text("utf-8").split("left out of training")[1]
    assert "| north | 0." in unseen.split("validation")[0]
    assert Bundle.load(Path("out")).examiner.part.size == 160


@given(st.integers(0, 10_000))
@settings(max_examples=25, deadline=None)
def test_a_warped_cup_and_its_outline_still_agree(seed):
    from glaucoscope.training.data.warp import warp_cup

    disc, cup = ellipse(64, 64, 38, 44), ellipse(60, 66, 20, 24)
    picture = (100 * (disc.coverage(128, 128) + cup.coverage(128, 128))).astype(np.uint8)
    warped, outline = warp_cup(picture, disc, cup, np.random.default_rng(seed))
    expected = 100 * (disc.coverage(128, 128) + outline.coverage(128, 128))
    assert (np.abs(warped - expected) > 70).sum() < 20
    assert (np.abs(picture - expected) > 70).sum() > 20


@given(st.floats(10, 30), st.floats(-8, 8))
@settings(max_examples=15, deadline=None)
def test_the_loss_measures_masks_as_screening_measures_outlines(height, shift):
    import torch

    from glaucoscope.training.tasks import shape

    disc, cup = ellipse(48, 48, 34, 40), ellipse(48, 48 + shift, 16, height)
    masks = torch.tensor(np.array([[o.coverage(96, 96) * 4 - 2 for o in (disc, cup)]]))
    assert float(shape.vertical_ratio(masks)) == pytest.approx(vertical_ratio(disc, cup), abs=0.02)
    assert float(shape.polar_rim(masks)) == pytest.approx(polar_rim_share(disc, cup), abs=0.06)


def test_folds_hold_every_patient_out_once(clinic):
    from glaucoscope.training.data.partition import folds, learning_rows

    rows = learning_rows(read_cases([clinic]), 0)
    holdouts = list(folds(rows, 4, 0))
    assert sorted(c.file for h in holdouts for c in h.score) == sorted(c.file for c in rows)
    for holdout in holdouts:
        assert not {case.person for case in holdout.score} & {c.person for c in holdout.learn}


def test_classes_are_drawn_evenly_within_each_source(here):
    from types import SimpleNamespace

    from glaucoscope.training.tasks.task import balanced_odds

    labels = [("a", True)] * 90 + [("a", False)] * 10 + [("b", True)] * 5 + [("b", False)] * 20
    examples = [
        SimpleNamespace(case=SimpleNamespace(source=s, glaucoma=g), weight=1) for s, g in labels
    ]
    shares = np.add.reduceat(balanced_odds(examples, lambda _: 1.0), [0, 90, 100, 105])
    assert shares == pytest.approx([5, 5, 2.5, 2.5])


@pytest.mark.parametrize(
    ("last_row", "message"),
    [("x.jpg,p0,0,test", "patient p0"), ("copy.jpg,q,0,test", "One photograph")],
)
def test_leaking_splits_are_refused(here, last_row, message):
    rows = [
        f"{put(f'{n}.jpg', str(n))},p{n},{n % 2},{'val' if n > 3 else 'train'}" for n in range(8)
    ]
    put("copy.jpg", "1")
    manifest = put("labels.csv", "\n".join(["image,patient,glaucoma,split", *rows, last_row]))
    outcome = run("train", manifest, "--recipe", "finetune", "-o", "out")
    assert outcome.exit_code == 2
    assert message in outcome.stderr


def test_a_misspelt_recipe_key_is_named(here):
    put("brief.toml", BRIEF.replace("batch", "batchsize"))
    assert "rounds.0.batchsize" in train("labels.csv", "out").stderr
