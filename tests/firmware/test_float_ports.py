"""TFLite's QUANTIZE at a port, in the model's own code and in the helpers, next to every tie."""

import re

import numpy as np
import pytest
from conftest import BOARD, CORTEX_M55, FOR_QEMU, HERE, INCLUDES, QEMU, STRICT, compile_model, run

MODEL, COUNT, SCALE, ZERO_POINT = (
    HERE / "float_ports.tflite",
    96 * 96 * 3,
    np.float32(1 / 255),
    -128,
)
MAIN = """
#include "{source}"
#include <stdio.h>
static float reals[{count}];
static int8_t levels[{count}];
int main(void)
{{
    FILE *const from = fopen("reals", "rb"), *const to = fopen("levels", "wb");
    fread(reals, 1, sizeof reals, from);
    {statements}
    fwrite(levels, 1, sizeof levels, to);
    return fclose(to);
}}
"""
WITH_HELPERS = """
    static model_scratch_t scratch;
    model_quantize_input_0(&scratch, reals);
    memcpy(levels, model_input_0(&scratch), sizeof levels);
    static float back[sizeof levels];
    tosa_u55_dequantize_all(levels, back, sizeof levels, TOSA_U55_UINT8, 0.5f, 3);
    for (size_t i = 0; i < sizeof levels; i++)
        if (back[i] != 0.5f * (float)((uint8_t)levels[i] - 3)) return 1;
"""


def next_to_every_tie():
    ties = (np.arange(-2, 258, dtype=np.float32) + np.float32(0.5)) * SCALE
    near = (ties.view(np.int32)[:, None] + np.arange(-50, 51, dtype=np.int32)).view(np.float32)
    return np.resize(np.append(np.float32([0, -0.0, 1e-41, 1e30, -1e30]), near), COUNT)


def quantized(reals):
    """LiteRT's reference kernel: a division of floats, and then ties away from zero."""
    steps = (reals / SCALE).astype(np.float64)
    return np.clip(np.trunc(steps + np.copysign(0.5, steps)) + ZERO_POINT, -128, 127)


@pytest.mark.parametrize("flags", ["-O2", "-Os -DTOSA_U55_HELIUM=0", "-O0"])
@pytest.mark.parametrize("where", ["kernel", "helper"])
def test_a_cortex_m55_rounds_as_litert_does(where, flags, tmp_path):
    if where == "kernel":
        compile_model(MODEL, tmp_path, "--auto", "--no-verify")
        code = (tmp_path / "model_invoke.c").read_text()
        assert "cpu_steps_x4" in code, "the importer's spelling is no longer recognized"
        kernel = re.search(r"(cpu_\w+)\(const cpu_f32 \*\w+, int8_t", code)[1]
        source, statements = "model_invoke.c", f"{kernel}(reals, levels);"
        others = ["model.c", BOARD / "driver.c"]
    else:
        compile_model(MODEL, tmp_path, "--auto", "--no-verify", "--integer-io")
        source, statements, others = "model.h", WITH_HELPERS, []
    (tmp_path / "main.c").write_text(MAIN.format(source=source, count=COUNT, statements=statements))
    reals = next_to_every_tie()
    reals.tofile(tmp_path / "reals")
    run(*CORTEX_M55, *FOR_QEMU, *STRICT, *INCLUDES, *flags.split(), "main.c", *others, cwd=tmp_path)
    run(*QEMU, "a.out", cwd=tmp_path)
    assert np.array_equal(np.fromfile(tmp_path / "levels", np.int8), quantized(reals))


def test_the_helium_code_is_cpp_too(tmp_path):
    compile_model(MODEL, tmp_path, "--auto", "--no-verify", "--emit=bin")
    run(*CORTEX_M55, *STRICT, *INCLUDES, "-fsyntax-only", "-xc++", "model_image.c", cwd=tmp_path)


def test_clang_refuses_fast_math(tmp_path):
    """GCC can switch it off for the kernels, and Clang cannot."""
    compile_model(MODEL, tmp_path, "--auto", "--no-verify")
    command = ["cc", *INCLUDES, "-E", "-ffast-math", "model_invoke.c", "-o", "out"]
    run(*command, cwd=tmp_path)
    assert "Add -fno-fast-math" in run(*command, "-D__clang__", cwd=tmp_path, fails=True)


def test_dear_float_ports_bring_the_advice_to_cut_them(tmp_path):
    flags = [MODEL, tmp_path, "--auto", "--no-verify"]
    assert "--integer-io makes them integers" in compile_model(*flags)
    assert "--integer-io makes" not in compile_model(*flags, "--integer-io")
