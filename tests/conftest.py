import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from typer.testing import CliRunner

from glaucoscope import Screener
from glaucoscope.cli import app
from glaucoscope.cli.demo import SAMPLE
from glaucoscope.geometry import Outline

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SAMPLE_DISC = (225, 640)  # the centre of the sample's disc, read off the photograph


@pytest.fixture(scope="session")
def screener():
    return Screener()


@pytest.fixture(scope="session")
def retina():
    return Image.open(SAMPLE).convert("RGB")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("GLAUCOSCOPE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def records(outcome):
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def encoded(image, format="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def put(path, content=None):
    """Writes text or bytes, by default the sample photograph."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = SAMPLE.read_bytes() if content is None else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def ellipse(x, y, across, down):
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    return Outline.of(np.stack([x + across * np.cos(angles), y + down * np.sin(angles)], axis=1))


def small_clinic(folder, retina, count=16):
    """A manifest of distinct shifted copies of the sample. The labels are arbitrary."""
    lines = ["image,patient,glaucoma,source"]
    for n in range(count):
        shifted = retina.resize((560, 560)).rotate(0, translate=(12 + n % 4 * 14, n // 4 * 14 - 49))
        put(folder / f"eye{n}.jpg", encoded(shifted, quality=92))
        lines.append(f"eye{n}.jpg,secret{n},{n % 2},{'north' if n < count // 2 else 'south'}")
    return put(folder / "labels.csv", "\n".join(lines))
