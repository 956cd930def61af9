"""Write examples/stripes.tflite, which tells level stripes from upright ones in a 16x16 image."""

from pathlib import Path

import numpy as np
from builder import Model, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "stripes.tflite"


def main() -> None:
    m = Model(np.random.default_rng(0))
    image = m.input("UINT8", [1, 16, 16, 1], (1 / 255, 0), name="image")
    pixels = m.tensor("INT8", [1, 16, 16, 1], (1 / 255, -128), name="pixels")
    edges = m.tensor("INT8", [1, 14, 14, 4], (4 / 255, -128), name="edges")
    strength = m.tensor("INT8", [1, 4], (2 / 255, -128), name="strength")
    votes = m.tensor("INT8", [1, 2], (1 / 32, 0), name="votes")
    scores = m.tensor("INT8", [1, 2], (1 / 256, -128), name="scores")

    level = np.outer([-1, 0, 1], [1, 2, 1])
    filters = m.constant(np.stack([level, -level, level.T, -level.T])[..., None], "INT8", (1, 0))
    no_bias = m.constant([0] * 4, "INT32", (1 / 255, 0))
    tally = m.constant([[1, 1, 0, 0], [0, 0, 1, 1]], "INT8", (1, 0))
    window = {"padding": 1, "strideH": 1, "strideW": 1, "fusedActivationFunction": 1}
    m.op("QUANTIZE", [image], [pixels])
    m.op("CONV_2D", [pixels, filters, no_bias], [edges], "Conv2D", **window)
    m.op("MEAN", [edges, m.constant([1, 2])], [strength], "Reducer")
    m.op("FULLY_CONNECTED", [strength, tally, None], [votes], "FullyConnected")
    m.op("SOFTMAX", [votes], [scores], "Softmax", beta=1.0)

    stripes = np.broadcast_to((np.arange(16) & 2).astype(np.uint8) * 127, [16, 16])
    images = [[picture.reshape(1, 16, 16, 1)] for picture in (stripes.T, stripes)]
    assert [outputs[0].argmax() for outputs in run(m.to_bytes(), images)] == [0, 1]
    EXAMPLE.write_bytes(m.to_bytes())


if __name__ == "__main__":
    main()
