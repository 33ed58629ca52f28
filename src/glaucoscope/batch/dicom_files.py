"""`screen --dicom-out`: a folder of result objects for each DICOM input."""

from dataclasses import replace
from pathlib import Path

from glaucoscope.core.preprocess import Raster
from glaucoscope.core.result import Result
from glaucoscope.io import dicom
from glaucoscope.io.images import read_file
from glaucoscope.render.dicom_objects import Issue, result_objects
from glaucoscope.render.overlay_layout import draw_overlay
from glaucoscope.render.overlays import result_path
from glaucoscope.render.report import visit_pdf
from glaucoscope.render.report_page import photograph_page


def write_dicom(result: Result, raster: Raster | None, file: Path, folder: Path) -> str | None:
    """The name of the folder written. Only a DICOM photograph has a study to write into."""
    header = result.header
    if raster is None or header is None:
        return None
    if not header.uid:
        raise ValueError("There is no SOP Instance UID for the results to refer to.")
    if header.patient not in (None, result.patient):
        return None  # the manifest says that this study is another patient's
    source = dicom.parse(read_file(file), pixels=False)
    result = replace(result, image=file.name, pixels=lambda: raster)
    page = photograph_page(result, header)
    facts = result.sha256, result.model_digest, result.eye, result.decision, result.probability
    issue = Issue(" ".join(map(str, facts)))
    objects = result_objects(source, result, draw_overlay(result, raster), visit_pdf(page), issue)
    home = result_path(folder, file, result, "")
    home.mkdir(exist_ok=True)
    for kind, made in objects.items():
        made.save_as(home / f"{kind}.dcm", enforce_file_format=True)
    return home.name
