from dataclasses import replace

import numpy as np
import pytest
from clinics import pdf_text
from conftest import SAMPLE

from glaucoscope.core.assessment import Facts, Photograph, Signature
from glaucoscope.core.change import Change
from glaucoscope.core.identity import PatientId, Person, Reading
from glaucoscope.core.labels import Decision, Eye, Rule
from glaucoscope.core.programme import Programme
from glaucoscope.render import bidi, fonts
from glaucoscope.render.pdf_text import wrapped
from glaucoscope.render.report import visit_pdf
from glaucoscope.render.report_page import Page, Signed

WORD = "pneumonoultramicroscopicsilicovolcanoconiosis"


@pytest.fixture(scope="module")
def overridden(screener):
    left = screener.screen(SAMPLE)
    right = replace(left, eye=Eye.RIGHT, decision=Decision.REFER, rule=Rule.PROBABILITY)
    photographs = (
        Photograph("worse.jpg", replace(left, probability=0.99)),
        Photograph("redrawn.jpg", replace(left, vcdr=0.31), replace(left, vcdr=0.47)),
        Photograph("right.jpg", right),
    )
    readings = (Reading(14, Eye.RIGHT, "NCT"), Reading(17, Eye.RIGHT, "GAT"), Reading(12, Eye.LEFT))
    facts = Facts(photographs, readings, signature=Signature(Decision.NO_REFER))
    note = f"A large healthy disc.\nNo {WORD}.\nضغط العين 18 و 21 (GAT)."
    signed = Signed("A Reader", "2025-03-04 10:00 UTC", note, 1)
    person = Person("王小明", "1950-03-05", "M")
    return Page(
        PatientId("7"), person, "2025-03-04", facts, Programme(clinic="East Clinic"), signed
    )


def test_the_signed_decision_leads_and_the_softwares_is_marked(overridden):
    text = pdf_text(visit_pdf(overridden))
    assert text.count("\f") == 1
    assert text.index("Don't refer") < text.index("The software's opinion: refer.")
    assert "Refer" not in text
    for said in ("East Clinic", "王小明", "age 74", "right 14 (NCT), 17 (GAT) mmHg; left 12 mmHg"):
        assert said in text
    assert {"A large healthy disc.", f"No {WORD}."} <= set(map(str.strip, text.splitlines()))


def test_the_corrected_photograph_is_shown_with_both_ratios(overridden):
    text = pdf_text(visit_pdf(overridden))
    assert ("redrawn.jpg" in text, "worse.jpg" in text) == (True, False)
    assert "0.47" in text
    assert "the software's: 0.31" in text


def test_an_eye_is_not_cleared_under_a_referral_of_it_or_by_the_other_eyes_photograph(
    overridden, screener
):
    left = screener.screen(SAMPLE)
    disputed = replace(left, eye=Eye.RIGHT, eye_disputed=True)
    photographs = [Photograph("l.jpg", left), Photograph("disputed.jpg", disputed)]

    def text():
        facts = Facts(tuple(photographs), (Reading(48, Eye.LEFT),))
        return pdf_text(visit_pdf(replace(overridden, facts=facts, signed=None)))

    assert "Don't refer" not in text()
    assert "The photograph alone: don't refer" in text()
    photographs.append(Photograph("r.jpg", replace(left, eye=Eye.RIGHT, likelihood_ratio=1e-6)))
    assert "disputed.jpg" not in text()


@pytest.mark.parametrize("signed", [Decision.REFER, Decision.NO_REFER])
def test_many_findings_fit_one_page_and_do_not_bury_an_urgent_pressure(overridden, signed):
    value = "(0.10 disc diameters; under the 1st percentile, usually 0.20 to 0.34)"
    findings = tuple(f"Superior rim thin at {hour} to 12 o'clock {value}." for hour in range(5))
    sick = replace(overridden.facts.photographs[-1].model, findings=findings)
    photographs = tuple(Photograph("eye.jpg", replace(sick, eye=eye)) for eye in Eye)
    facts = Facts(photographs, (Reading(48, Eye.LEFT),), signature=Signature(signed))
    text = pdf_text(visit_pdf(replace(overridden, facts=facts)))
    assert text.count("\f") == 1
    if signed == Decision.REFER:
        assert text.index("48 mmHg") < text.index("rim thin")
        assert set(findings[1:]) <= set(map(str.strip, text.splitlines()))


def test_correcting_one_photograph_does_not_hide_that_another_refers(overridden):
    worse, redrawn, _ = overridden.facts.photographs
    worse = replace(worse, model=replace(worse.model, decision=Decision.REFER))
    facts = replace(overridden.facts, photographs=(worse, redrawn))
    assert "opinion: don't refer" not in pdf_text(visit_pdf(replace(overridden, facts=facts)))


def test_a_change_is_given_by_sector_and_pictured(overridden):
    change = Change(True, {"superior": -0.001, "inferior": -0.08})
    page = replace(
        overridden,
        changes=[(Eye.LEFT, "2024-01-02", change)],
        aligned={Eye.LEFT: (np.zeros((64, 64, 3), np.uint8),) * 2},
        warnings=["One may be of another eye."],
    )
    text = " ".join(pdf_text(visit_pdf(page)).split())
    assert "superior +0.00, inferior -0.08" in text
    assert "Left eye, aligned by its vessels 2024-01-02 2025-03-04" in text
    assert "One may be of another eye." in text


def test_no_line_of_unspaced_text_begins_with_its_punctuation():
    for width in range(50, 120, 10):
        lines = [line for line, _ in wrapped("眼压正常\uff0c" * 9, 10, width)]
        assert all(line[0].isalpha() for line in lines)


def test_a_long_note_is_kept_whole_on_a_second_page(overridden):
    signed = overridden.signed._replace(note="\n".join(f"line {n}" for n in range(70)))
    text = pdf_text(visit_pdf(replace(overridden, signed=signed)))
    assert all(f"line {n}\n" in text for n in range(70))


@pytest.mark.parametrize(
    ("line", "from_the_left"),
    [
        ("ضغط 18 و 21.5", ["21.5", "و", "18", "ضغط"]),
        ("IOP ضغط 18 عين high", ["IOP", "عين", "18", "ضغط", "high"]),
        ("עין (left eye) 12%", ["12%", ")", "left eye", "עין ("]),
    ],
)
def test_right_to_left_text_keeps_its_order(line, from_the_left):
    runs = bidi.runs(line, bidi.right_to_left(line))
    assert [text.strip() for _, text in runs] == from_the_left


def test_each_script_is_painted_with_its_own_letters():
    def painted(text):
        canvas = np.zeros((40, 60, 3), np.uint8)
        fonts.paint(canvas, text, (4, 30), 24, (255, 255, 255))
        return canvas.tobytes()

    letters = ["王", "明", "م", "ह", "한", "?", " "]
    assert len(set(map(painted, letters))) == len(letters)
