"""What `compile` makes of whole models with either back end. Each build verifies itself."""

import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, run

LAYER = """
%{0}_sums: i32[1,8,8,16] = conv2d %{1}, i8[16,3,3,16](1, -2, 3, 5, -7, ...), i32[16](1, ...), \
i8(0), i8(0) {{pad = [1, 1, 1, 1]}}
%{0}: i8[1,8,8,16] = rescale %{0}_sums, i32(1073741824), i8(36), i32(0), i8(0)
"""
IMAGE = "input %x: i8[1,8,8,16]\n"
FLOAT_BETWEEN = (
    IMAGE
    + LAYER.format("a", "x")
    + """
%real: f32[1,8,8,16] = cast %a
%less: f32[1,8,8,16] = mul %real, f32[1,1,1,1](0.3), i8(0)
%b: i8[1,8,8,16] = cast %less
"""
    + LAYER.format("y", "b")
    + "output %y, %a"
)


@pytest.fixture
def build(tmp_path):
    def build(text, *flags, fails=False):
        (tmp_path / "m.tir").write_text(text)
        command = ["tosa-u55", "compile", "m.tir", "-o", "out", "--format", "json", *flags]
        if fails:
            return run(*command, fails=True, cwd=tmp_path)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert report["verified"]
        return report

    return build


def overlap(first, second):
    return max(first["offset"], second["offset"]) < min(
        first["offset"] + first["size"], second["offset"] + second["size"]
    )


def test_only_auto_moves_a_float_to_the_cpu(build, tmp_path):
    assert "`--auto` compiles this model" in build(FLOAT_BETWEEN, "--emulate", fails=True)
    report = build(FLOAT_BETWEEN, "--auto", "--keep", "kept")
    assert report["placement"]["npu_parts"] == 2
    assert report["cycles"] == report["npu_cycles"] + report["cpu_cycles"] > report["npu_cycles"]
    assert "conv 3x3" in (tmp_path / "kept/part_1/schedule.txt").read_text()
    theirs = build(FLOAT_BETWEEN, "--auto", "--keep", "kept", "--backend", "vela")
    assert (report["vela_version"], theirs["vela_version"]) == ("", "5.2.0")
    assert (tmp_path / "kept/part_1/model_vela.npz").exists()


def test_floats_that_depend_on_no_input_are_computed_ahead(build):
    text = """
    %sums: f32[7,1] = reduce_sum f32[7,99](0.1, -0.7, 3.3, 1e-3, 0.37, ...) {axis = 1}
    %waves: f32[7,1] = sin %sums
    %y: f32[7,1] = add %x: f32[7,1], %waves
    output %y"""
    assert build(text, "--auto")["cycles"] < 7 * 99


def test_a_gather_costs_what_it_copies(build):
    text = """
    input %rows: i32[1,16]
    %y: i8[1,16,64] = gather i8[1,8000,64](1, 2, 3, ...), %rows
    output %y"""
    report = build(text, "--auto")
    assert report["sram_bytes"] < 2048 and report["cycles"] < 4096


@pytest.mark.parametrize(
    "text",
    [
        "%y: i32[1,3,7] = gather %x: i32[1,9,7], i32[1,3](6, 5, 0)\noutput %y",
        "%y: i32[1,2,2,1] = conv2d i8[1,2,2,1](1, 2, 3, 4), %w: i4[1,1,1,1], i32(5), i8(0), i4(0)\n"
        "output %y",
        "%y: i8[64] = const (1, 2, 3, ...)\noutput %y",
    ],
)
def test_auto_is_never_slower_than_the_npu_alone(build, text):
    assert build(text, "--auto")["cycles"] <= build(text, "--emulate", "--optimize")["cycles"]


def test_the_cpu_takes_nothing_that_the_optimizer_makes_faster(build):
    text = """
    input %x: i8[1,48,48,2,2,3]
    %y: i8[1,48,2,48,2,3] = transpose %x {perms = [0, 1, 3, 2, 4, 5]}
    output %y"""
    assert build(text, "--auto")["cycles"] <= build(text, "--emulate", "--optimize")["cycles"]


@pytest.mark.parametrize("length", [4, 4096])
def test_an_output_can_be_copied_back_to_an_input(build, length):
    text = f"""
    input %h: i32[{length}], %c: i32[{length}]
    %h2: i32[{length}] = maximum %h, %c
    %c2: i32[{length}] = minimum %h, %c
    output %h2, %c2"""
    report = build(text)
    assert not any(overlap(i, o) for i in report["inputs"] for o in report["outputs"])
    assert report["cpu_cycles"] == 0


def test_each_memory_is_counted_where_it_lies(build):
    text = IMAGE + LAYER.format("y", "x") + "output %y"
    assert [m["name"] for m in build(text, "--target", "u65")["memories"]][1] == "DRAM"
    board = ["--", "--config", "Arm/vela.ini", "--system-config"]
    sram = build(text, *board, "Ethos_U55_High_End_Embedded", "--memory-mode", "Sram_Only")
    assert set(sram["memories"][0]["contents"]) == {"scratch", "weights"}
    dram = [*board, "Ethos_U65_High_End", "--memory-mode", "Dedicated_Sram"]
    assert "cannot write" in build(text, *dram, fails=True)


def test_a_relative_board_file_is_the_users(build, tmp_path):
    text = IMAGE + LAYER.format("y", "x") + "output %y"
    board = tmp_path / "Arm/vela.ini"
    board.parent.mkdir()
    settings = """[System_Config.Mine]
core_clock=200e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.125
[Memory_Mode.Mine]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""
    board.write_text(settings)
    flags = ["--depfile", "d", "--", "--config", "Arm/vela.ini", "--system-config", "Mine"]
    assert build(text, *flags, "--memory-mode", "Mine")["memory_mode"] == "Mine"
    assert str(board) in (tmp_path / "d").read_text()
    board.write_text(settings.replace("200e6", "fast"))
    assert "vela.ini:2" in build(text, *flags, "--memory-mode", "Mine", fails=True)


def test_a_vela_that_wants_too_much_memory_is_stopped(build):
    text = IMAGE + LAYER.format("y", "x") + "output %y"
    build(text, "--backend", "vela")
    assert "Vela" in build(text, "--backend", "vela", "--vela-memory", "16M", fails=True)


def test_a_goal_for_sram_is_met_or_explained(build):
    text = "input %x: i8[1,64,64,16]\n" + LAYER.format("a", "x") + LAYER.format("b", "a")
    text = (text + LAYER.format("y", "b") + "output %y").replace("[1,8,8,16]", "[1,64,64,16]")
    refusal = build(text, "--max-sram", "64K", fails=True)
    least = int(refusal.split("needs ")[1].split()[0])
    assert "Alive at the peak" in refusal and 64 << 10 < least < 80 << 10
    assert build(text, "--max-sram", str(least))["sram_bytes"] == least
    assert "1 over" in build(text, "--max-sram", str(least - 1), fails=True)


@pytest.mark.parametrize("backend", ["own", "vela"])
def test_a_delegate_gets_the_stream_that_was_verified(backend, tmp_path, monkeypatch):
    """Vela's own stream for this model lacks a wait."""
    monkeypatch.setattr(sys, "path", [str(ROOT / "python"), *sys.path])
    monkeypatch.setenv("TOSA_U55", "tosa-u55")
    from tosa_u55 import _stream

    model = tmp_path / "m.tosa"
    run("tosa-u55", "convert", ROOT / "tests/firmware/batch_two_cnn.tir", "-o", model)
    arrays = _stream.archive(model.read_bytes(), ["--emulate", "--backend", backend])
    np.savez(tmp_path / "m.npz", **arrays)
    assert "verified" in run("tosa-u55", "verify", model, tmp_path / "m.npz")
