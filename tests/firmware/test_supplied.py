"""Operators whose code the firmware supplies."""

import pytest
from conftest import BOARD, HERE, INCLUDES, SANITIZED, STRICT, compile_model, link_rust, run

MODEL = HERE / "supplied.tir"

# Each adds the option and the difference of the two constants, and fails on a negative element.
IN_C = """
#include "model.h"

int model_operator_add_gap(const struct tosa_u55_operator *op,
    const void *const *inputs, void *const *outputs, void *user_arg)
{
    const int8_t *const from = (const int8_t *)inputs[0];
    const int16_t *const pair = (const int16_t *)inputs[1];

    for (size_t i = 0; i < op->outputs[0].size; i++)
    {
        ((int8_t *)outputs[0])[i] = (int8_t)(from[i] + op->options[0] + pair[1] - pair[0]);
    }
    return from[0] < 0 || user_arg || strcmp(op->name, "Add*/\\"Gap") ||
        strcmp(op->domain, "mine") || op->options_size != 1 ||
        op->index != (pair[0] == 7) || op->input_count != 2 ||
        op->inputs[1].type != TOSA_U55_INT16 || op->outputs[0].shape[3] != 4;
}
"""
IN_RUST = """
fn model_operator_add_gap(
    op: &model::Operator,
    inputs: &[&[u8]],
    outputs: &mut [&mut [u8]],
) -> bool {
    let more = inputs[1][2].wrapping_sub(inputs[1][0]).wrapping_add(op.options[0]);
    outputs[0].iter_mut().zip(inputs[0]).for_each(|(to, from)| *to = from.wrapping_add(more));
    inputs[0][0] < 128 && op.name == "Add*/\\"Gap" && op.outputs[0].shape == [1, 8, 8, 4]
}
"""


@pytest.mark.parametrize("form", ["c", "rust"])
def test_the_function_gets_its_tensors_and_options(form, tmp_path):
    said = compile_model(MODEL, tmp_path, "--auto", "--self-test", "--emit", form)
    assert "verified" in said
    (tmp_path / "frames.bin").write_bytes(bytes([1, 2, 3, 4] * 64 + [255] * 256))
    if form == "c":
        (tmp_path / "own.c").write_text(IN_C)
        sources = [HERE / "play.c", "own.c", "model.c", "model_invoke.c", BOARD / "driver.c"]
        command = ["cc", *SANITIZED, *STRICT, *sources]
    else:
        code = (HERE / "play.rs").read_text() + IN_RUST
        (tmp_path / "own.rs").write_text(code)
        command = link_rust(tmp_path / "own.rs", tmp_path)
    run(*command, *INCLUDES, cwd=tmp_path)
    assert run(tmp_path / "a.out", cwd=tmp_path).splitlines() == ["self-test 0", "0 0e0f1011", "-9"]


def test_an_image_is_refused(tmp_path):
    said = compile_model(MODEL, tmp_path, "--auto", "--no-verify", "--emit=bin", fails=True)
    assert "an image cannot call the firmware's own code" in said
