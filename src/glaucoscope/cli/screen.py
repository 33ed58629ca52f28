"""`glaucoscope screen`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glaucoscope.batch.formats import STANDARD_OUTPUT, Format
from glaucoscope.cli.common import (
    SOME_ERRORS,
    Columns,
    Device,
    Localiser,
    Model,
    Overwrite,
    ProgrammeFile,
    Workers,
    counted,
    say,
    share,
    with_progress,
)
from glaucoscope.core.labels import Decision

if TYPE_CHECKING:
    from glaucoscope.batch.run import Run


Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Images, folders or manifests.")
]
Formatted = Annotated[
    Format | None,
    typer.Option(case_sensitive=False, show_default="by the output's extension, else table"),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write results here.")
]


def screen(
    paths: Paths,
    format: Formatted = None,
    output: Output = None,
    overlays: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a picture of each eye here.")
    ] = None,
    reports: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a PDF of each visit here.")
    ] = None,
    dicom_out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write DICOM results of DICOM inputs here.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each disc and cup here as PNG masks.")
    ] = None,
    by_eye: Annotated[
        bool, typer.Option("--by-eye", help="One row for each eye and visit.")
    ] = False,
    by_patient: Annotated[
        bool, typer.Option("--by-patient", help="One row for each patient's visit.")
    ] = False,
    pattern: Annotated[
        str | None, typer.Option(help="How files are named, such as '{patient}_{eye}*'.")
    ] = None,
    columns: Columns = None,
    programme: ProgrammeFile = None,
    prevalence: Annotated[
        float | None, share("The share with glaucoma that the probabilities assume.")
    ] = None,
    mm_per_pixel: Annotated[
        float | None, typer.Option(help="The photographs' scale, to give sizes in millimetres.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted output.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Screen files as they arrive.")] = False,
    workers: Workers = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    model: Model = None,
    localiser: Localiser = None,
    device: Annotated[Device, typer.Option(help="Where the networks run.")] = Device.CPU,
    overwrite: Overwrite = False,
) -> None:
    """Screen photographs: refer, don't refer or retake, with one record for each."""
    from glaucoscope.batch.run import Run
    from glaucoscope.screener import Screener

    screener = Screener(
        model,
        localiser,
        "cuda" if device is Device.CUDA else "cpu",
        prevalence=prevalence,
        mm_per_pixel=mm_per_pixel,
    )
    run = Run(
        paths,
        screener,
        output=output or STANDARD_OUTPUT,
        format=format,
        overlays=overlays,
        reports=reports,
        dicom_out=dicom_out,
        masks=masks,
        by_patient=by_patient,
        by_eye=by_eye,
        pattern=pattern,
        columns=columns or (),
        programme=programme,
        resume=resume,
        watch=watch,
        overwrite=overwrite,
        workers=workers,
        cluster=cluster,
        fork=device is Device.CPU,
        notify=say,
    )
    with closing(iter(run)) as results, suppress(*[KeyboardInterrupt] if watch else []):
        for _ in results if watch else with_progress(results, len(run.inputs), "Screening"):
            pass
    _summarise(run, caveat_shown=output is None and format in (None, Format.TABLE))
    raise typer.Exit(SOME_ERRORS if run.decisions[None] else 0)


def _summarise(run: Run, caveat_shown: bool) -> None:
    from glaucoscope.core.result import NO_REFER_CAVEAT

    decisions, clutter = run.decisions, run.inputs.clutter
    counts = [f"{decisions[decision]:,} {decision}" for decision in Decision]
    counts.append(counted(decisions[None], "error"))
    passed = f" Passed over {counted(clutter, 'sidecar or system file')}." if clutter else ""
    say(f"{counted(decisions.total(), 'file')}: {', '.join(counts)}.{passed}")
    if decisions[Decision.NO_REFER] and not caveat_shown:
        say(f"no_refer: {NO_REFER_CAVEAT}")
