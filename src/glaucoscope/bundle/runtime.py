"""Running an ONNX network. The only module that imports onnxruntime."""

import os

from glaucoscope.bundle.config import Part
from glaucoscope.geometry import Array
from glaucoscope.preprocess import as_batch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import onnxruntime


class Model:
    """One network, safe to call from several threads."""

    def __init__(self, part: Part, onnx: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # One thread each: photographs run side by side, and no result depends on the core count.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.part = part
        self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, pictures: list[Array]) -> dict[str, Array]:
        values = self._session.run(None, {"pixels": as_batch(pictures)})
        return dict(zip(self._outputs, values, strict=True))

    def run_mirrored(self, picture: Array) -> dict[str, Array]:
        """The outputs for the picture (first) and for its mirror image (second)."""
        return self.run([picture, picture[:, ::-1]])
