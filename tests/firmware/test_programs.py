"""Runs each form of a program, with the simulator behind the driver, against the interpreter."""

import json
import re
import shutil
import struct
import zlib

import numpy as np
import pytest
from conftest import (
    BOARD,
    CORTEX_M55,
    FOR_QEMU,
    HERE,
    INCLUDES,
    QEMU,
    QEMU_EXAMPLE,
    ROOT,
    SANITIZED,
    STRICT,
    compile_every_form,
    compile_model,
    link_rust,
    run,
)

EVERYTHING = HERE / "everything.tir"
KWS = [QEMU_EXAMPLE / "kws.tir", "--ports", QEMU_EXAMPLE / "kws.toml"]
C = [HERE / "play.c", "model.c", "model_invoke.c", BOARD / "driver.c"]
IMAGE = ["-DIMAGE", HERE / "play.c", "model_image.c", BOARD / "driver.c"]


def build(form, folder):
    """Returns the command that runs it."""
    host = {"c": ["cc", *SANITIZED, *C], "image": ["cc", *SANITIZED, *IMAGE]}
    host |= {"c++": ["c++", "-xc++", *C], "image++": ["c++", "-xc++", *IMAGE]}
    host |= {"polled": [*host["c"], "-DPOLL"], "polled-image": [*host["image"], "-DPOLL"]}
    if form in host:
        command = host[form]
    elif form == "m55":
        command = [*CORTEX_M55, *FOR_QEMU, "-O2", *C]
    else:
        command = link_rust(HERE / "play.rs", folder, for_qemu=form == "rust-m55")
    run(*command, *STRICT, *INCLUDES, "-o", form, "-lm", cwd=folder)
    return [*QEMU, form] if form.endswith("m55") else [folder / form]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A folder with the sources and four frames, and the lines that those should give."""
    folder, random = tmp_path_factory.mktemp("everything"), np.random.default_rng(1)
    compile_every_form(EVERYTHING, folder)
    inputs = [
        random.integers(-128, 128, (3, 1, 16, 16, 8), np.int8),
        np.int32([0, 2999, 77]).reshape(3, 1, 1),
        np.array([True, False, True]),
        np.int32([3, 0, 7]),
        random.normal(size=(3, 3)).astype(np.float32),
        random.integers(-(2**47), 2**47, (3, 2)),
    ]
    flags = []
    for index, values in enumerate(inputs):
        np.save(folder / f"in{index}.npy", values)
        flags += [f"--input={index}=in{index}.npy"]
    flags += [f"--output={index}=out{index}.npy" for index in range(5)]
    run("tosa-u55", "run", EVERYTHING, *flags, cwd=folder)
    outputs = [np.load(folder / f"out{index}.npy") for index in range(5)]
    assert list(outputs[3]) == [106, 106, 134]

    frames = [[values[frame].tobytes() for values in inputs] for frame in range(3)]
    frames.append([frames[0][0], struct.pack("<i", 3000), *frames[0][2:]])
    (folder / "frames.bin").write_bytes(b"".join(map(b"".join, frames)))
    lines = [
        " ".join(["0", *(out[frame].tobytes().hex() for out in outputs)]) for frame in range(3)
    ]
    return folder, ["self-test 0", *lines, "-3"]


@pytest.fixture(scope="module")
def kws(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kws")
    compile_every_form(KWS[0], folder, *KWS[1:])
    return folder, {form: build(form, folder) for form in ("c", "image", "rust")}


@pytest.mark.parametrize(
    "form", ["c", "c++", "polled", "image", "image++", "polled-image", "rust", "m55", "rust-m55"]
)
def test_every_kind_of_step_gives_the_interpreters_values(form, everything):
    folder, expected = everything
    assert run(*build(form, folder), cwd=folder).splitlines() == expected


def test_the_model_of_everything_uses_both_processors_and_every_type(everything):
    code, header = ((everything[0] / name).read_text() for name in ("model_invoke.c", "model.h"))
    assert all(text in code for text in ("calls[1]", "for (;;)", "else", "BAD_INPUT"))
    for accessor in (
        "uint8_t *model_output_0(",
        "float *model_input_real(",
        "int64_t *model_input_5(",
    ):
        assert accessor in header


@pytest.mark.parametrize("level", ["-Os", "-O2"])
def test_the_stack_is_no_deeper_than_stated(level, everything):
    folder = everything[0]
    run(*CORTEX_M55, level, "-fstack-usage", *INCLUDES, "-c", "model_invoke.c", cwd=folder)
    rows = [line.split("\t") for line in (folder / "model_invoke.su").read_text().splitlines()]
    frames = {place.split(":")[-1]: int(size) for place, size, _ in rows}
    own = sum(frames.pop(name) for name in ("model_invoke_with", "model_advance", "model_invoke"))
    stated = re.search(r"MODEL_STACK_SIZE (\d+)", (folder / "model.h").read_text())
    assert own + max(frames.values()) <= int(stated[1])


def test_a_model_without_the_npu_needs_no_driver(tmp_path):
    (tmp_path / "m.tir").write_text("%y: f32[4] = abs %x: f32[4]\noutput %y")
    compile_every_form(tmp_path / "m.tir", tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "model.h"\nstatic model_scratch_t scratch;\n'
        "int main(void) { return model_self_test(NULL, &scratch, NULL); }\n"
    )
    run("cc", *STRICT, "main.c", "model.c", "model_invoke.c", "-lm", cwd=tmp_path)
    run(tmp_path / "a.out")
    for form in ("image", "rust"):
        assert run(*build(form, tmp_path), cwd=tmp_path, npu="false") == "self-test 0\n"


@pytest.mark.parametrize("form", ["c", "image", "rust"])
def test_the_self_test_tells_the_faults_of_a_board_apart(form, kws):
    folder, programs = kws
    for npu, status in [
        ("npu ethos-u55-128", 0),
        ("npu ethos-u55-64", -4),
        ("false", -1),
        ("truncate --size=100000", -5),  # returns something that is not the result
    ]:
        assert run(*programs[form], cwd=folder, npu=npu).splitlines()[-1] == f"self-test {status}"


def test_the_loader_refuses_each_bad_image_for_its_own_reason(kws, everything, tmp_path):
    good = (kws[0] / "model.bin").read_bytes()

    def outcome(image, loader=kws[1]["image"]):
        (tmp_path / "model.bin").write_bytes(image)
        return run(*loader, cwd=tmp_path).strip()

    def compiled(text, *flags):
        (tmp_path / "m.tir").write_text(text)
        compile_model(tmp_path / "m.tir", tmp_path, "--auto", "--no-verify", "--emit=bin", *flags)
        return (tmp_path / "model.bin").read_bytes()

    assert outcome(b"\xff" * 4096) == "load -11"
    assert {outcome(good[:size]) for size in (0, 3, 19, 20, len(good) - 1)} == {"load -12"}
    for at in [*range(4, 24), *range(24, len(good), 61), len(good) - 1]:
        assert outcome(good[:at] + bytes([good[at] ^ 16]) + good[at + 1 :]) == "load -13", at
    start = good[:4] + struct.pack("<I", 2) + good[8:12]
    assert outcome(start + struct.pack("<I", zlib.crc32(start)) + good[16:]) == "load -14"
    assert outcome(good + b"\xff" * 999) == "self-test 0"

    text, state = KWS[0].read_text(), KWS[1:]
    sram_only = ["--config=Arm/vela.ini", "--system-config=Ethos_U55_High_End_Embedded"]
    sram_only += ["--memory-mode=Sram_Only"]
    assert outcome(compiled(text, *state, "--accelerator=ethos-u55-64")) == "load -15"
    assert outcome(compiled(text, *state, "--", *sram_only)) == "load -16"
    assert outcome(compiled(text)) == "load -17"
    longer = text.replace("[1,3,1,4]", "[1,63,1,4]").replace("4,1,4]", "64,1,4]")
    assert outcome(compiled(longer.replace("(1, 3, 1", "(1, 63, 1"), *state)) == "load -19"
    assert outcome(compiled(text, *state)) == "self-test -6"

    loader, text = build("image", everything[0]), EVERYTHING.read_text()
    assert outcome(compiled(text.replace("= abs", "= floor")), loader) == "load -18"
    assert (
        outcome(compiled(text.replace("300, 4", "301, 9"), "--self-test"), loader) == "self-test 0"
    )


def test_an_image_of_the_first_release_still_runs(kws, tmp_path):
    def lines(image):
        shutil.copy(image, tmp_path / "model.bin")
        return run(*kws[1]["image"], cwd=tmp_path).splitlines()

    (tmp_path / "frames.bin").write_bytes(np.random.default_rng(1).bytes(6 * 4))
    stored = lines(ROOT / "tests/stored/kws.image-1.bin")
    assert stored[0] == "self-test 0" and len(set(stored[1:])) == 6
    assert stored == lines(kws[0] / "model.bin")


def test_the_default_cache_routine_writes_the_right_registers(kws, tmp_path):
    """QEMU has no cache, so an array stands for the System Control Block."""
    shutil.copy(kws[0] / "model.h", tmp_path)
    code = (kws[0] / "model_invoke.c").read_text().replace("0xe000ed14u", "&SCB(0xd14)")
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\n"
        "static volatile unsigned long registers[1024];\n"
        "#define SCB(offset) registers[(offset) / 4]\n"
        f"{code}\n"
        "static void sync(unsigned ccr, size_t size) {\n"
        "    SCB(0xd14) = ccr, SCB(0xd80) = 255 << 13 | 3 << 3 | 1, SCB(0xf70) = SCB(0xf74) = 0;\n"
        "    tosa_u55_sync_cache((void *)0x1000, size);\n"
        '    printf("%lx %lx\\n", SCB(0xf70), SCB(0xf74));\n'
        "}\n"
        "int main(void) { sync(0, 96), sync(1 << 16, 96), sync(1 << 16, 32768); }\n"
    )
    sources = ["main.c", kws[0] / "model.c", BOARD / "driver.c"]
    run(*CORTEX_M55, *FOR_QEMU, *INCLUDES, *sources, cwd=tmp_path)
    # Off; the last line by its address; the last of 256 sets in the last of 4 ways.
    assert run(*QEMU, "a.out", cwd=tmp_path).splitlines() == ["0 0", "1040 0", "0 c0001fe0"]


def test_real_numbers_round_to_even_and_saturate(kws, tmp_path):
    steps = [[0.5, 1.5, -0.5, -2.5], [2.51, -2.51, 200, -200], [1e30, -1e30, "NAN", "INFINITY"]]
    expected = "-28 -26 -28 -30 -25 -31 127 -128 127 -128 -28 127 "
    numbers = ", ".join(
        str(float(x)) if not isinstance(x, str) else x for row in steps for x in row
    )
    (tmp_path / "main.c").write_text(
        '#include "model.h"\n#include <math.h>\n#include <stdio.h>\n'
        "int main(void) {\n"
        f"    static model_scratch_t scratch; float real[] = {{{numbers}}};\n"
        "    for (int i = 0; i < 12; i++) real[i] *= MODEL_INPUT_FRAME_SCALE;\n"
        "    for (int i = 0; i < 12; i++) {\n"
        "        model_quantize_input_frame(&scratch, real + i / 4 * 4);\n"
        '        printf("%d ", model_input_0(&scratch)[i % 4]);\n'
        "    }\n}\n"
    )
    run("cc", *SANITIZED, "-fsanitize=float-cast-overflow", f"-I{kws[0]}", "main.c", cwd=tmp_path)
    assert run(tmp_path / "a.out") == expected

    numbers = re.sub("NAN|INFINITY", r"f32::\g<0>", numbers)
    (tmp_path / "main.rs").write_text(
        f'mod model {{ include!("{kws[0]}/model.rs"); }}\n'
        "fn main() {\n"
        "    let mut scratch = model::Scratch::zeroed();\n"
        f"    for real in [{numbers}].map(|steps| steps / 32.0).chunks(4) {{\n"
        "        scratch.quantize_input_frame(real.try_into().unwrap());\n"
        '        scratch.input_0().iter().for_each(|value| print!("{value} "));\n'
        "    }\n"
        "    let mut scores = [0.0; 2];\n"
        "    *scratch.output_scores() = [21, -3];\n"
        "    scratch.dequantize_output_scores(&mut scores);\n"
        "    assert_eq!(scores, [1.0, -0.5]);\n}\n"
    )
    run("rustc", "--edition=2024", "main.rs", cwd=tmp_path)
    assert run(tmp_path / "main") == expected


def test_the_report_for_ci_is_alone_on_standard_output(tmp_path):
    command = 'tosa-u55 compile "$@" --auto --format json 2>/dev/null'
    report = json.loads(run("sh", "-c", command, "sh", *KWS, "-o", tmp_path))
    header = (tmp_path / "model.h").read_text()
    assert f"MODEL_CYCLES {report['cycles']} " in header
    assert f'MODEL_MODEL_HASH "{report["model_hash"]}"' in header
    assert f"MODEL_SCRATCH_SIZE {report['sram_bytes']}\n" in header
    assert report["flash_bytes"] > 0 and report["verified"] and report["placement"]["npu_parts"]
    ports = [*report["inputs"], *report["outputs"], *report["variables"]]
    assert [(port["name"], port["scale"], port["zero_point"]) for port in ports[:2]] == [
        ("frame", 0.03125, -28),
        ("scores", 0.0625, 5),
    ]
    assert [port["name"] for port in ports[2:]] == ["past"]


def test_the_self_test_does_not_depend_on_the_maths_library(tmp_path):
    text = (QEMU_EXAMPLE / "text.tir").read_text()
    (tmp_path / "m.tir").write_text(text.replace("= tanh", "= erf"))
    compile_every_form(tmp_path / "m.tir", tmp_path)
    assert "erff(" in (tmp_path / "model_invoke.c").read_text()
    (tmp_path / "erf.c").write_text("float erff(float x) { return x * 0; }")
    run("cc", "-fno-builtin", "-shared", "erf.c", "-o", "libm.so", cwd=tmp_path)
    for form in ("c", "image", "rust"):
        env = {"LD_PRELOAD": "./libm.so", "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
        assert run(*build(form, tmp_path), cwd=tmp_path, env=env) == "self-test 0\n"
