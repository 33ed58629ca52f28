"""The two-stage paper's rules and detector, beside the default's survey network."""

import time
from functools import partial

import numpy as np
from study import Study, print_table

from glaucoscope.evaluation.metrics import IOU_LEVELS
from glaucoscope.evaluation.outcomes import Prediction, judge
from glaucoscope.io.images import read_photo
from glaucoscope.models.bundle import Bundle
from glaucoscope.pipeline.localise import localise

TRAINED_ON = ("origa", "drishti", "palm")
SCORED_ON = ("origa", "drions", "diaretdb1")
BUDGET = {"epochs": 10, "steps_per_epoch": 500}
PAPER = {  # its tables 3 and 4
    "the paper's rules": ["99.5%", "96.1%", "76.0%", "52.0%", "9.2%", "", "", ""],
    "the paper's detector": ["100%", "100%", "100%", "99.5%", "94.7%", "99%", "", ""],
}


def _boxes(study: Study, localiser: str | None, sources=SCORED_ON, split="test") -> dict:
    model, found, seconds = Bundle.load(localiser=localiser).localiser, {}, []
    for case in study.cases(sources, split):
        photo, start = read_photo(case.entry.path), time.process_time()
        box = localise(photo, model)
        seconds.append(time.process_time() - start)
        scores = judge(case, Prediction(box=box), {"box"}).scores
        found.setdefault(case.source, []).append([scores["iou"], float(scores["hit"])])
    return found | {"seconds": np.mean(seconds)}


def _detector(study: Study) -> dict:
    name = "twostage-detector"
    return _boxes(study, str(study.trained(name, name, TRAINED_ON, {} if study.full else BUDGET)))


def _above(boxes: list, levels=IOU_LEVELS) -> list[str]:
    return [f"{np.mean([iou > level for iou, _ in boxes]):.1%}" for level in levels]


def _row(found: dict) -> list[str]:
    hits = np.mean([hit for _, hit in found["diaretdb1"]])
    unseen = [*_above(found["drions"], [0.5]), f"{hits:.1%}"]
    return [*_above(found["origa"]), *unseen, f"{found['seconds'] * 1e3:.0f}"]


def localisers_table(study: Study) -> None:
    rules, every, detector, default = study.results(
        {
            "rules": partial(_boxes, study, "rules"),
            "rules-all": partial(_boxes, study, "rules", ["origa"], None),
            "detector": partial(_detector, study),
            "default-localiser": partial(_boxes, study, None),
        }
    ).values()
    their_rules, their_detector = ([label, *figures] for label, figures in PAPER.items())
    print_table(
        ["", *(f"IoU > {n}" for n in IOU_LEVELS), "drions, IoU > 0.5", "diaretdb1, hit", "ms"],
        [
            their_rules,
            ["`rules`", *_row(rules)],
            ["`rules`, all 650 rows", *_above(every["origa"]), "", "", ""],
            their_detector,
            ["`twostage-detector`", *_row(detector)],
            ["the default's survey", *_row(default)],
        ],
    )
