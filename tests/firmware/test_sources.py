"""Links the generated sources with a recording driver, and compares with Vela's own output."""

import math
from collections import defaultdict

import numpy as np
import pytest
from conftest import DEDICATED_SRAM, HERE, ROOT, STRICT, compile_model, run

ODD = HERE / "recorded/model.tir"


def ask_vela(model, folder, flags, npu, vela_flags):
    run("tosa-u55", "rewrite", model, "-o", folder / "own.tosa", *flags)
    raw = ["--output-format", "raw", "--output-dir", folder]
    run("vela", folder / "own.tosa", "--accelerator-config", npu, *raw, *vela_flags)
    return np.load(folder / "own_vela.npz")


def dumps(folder):
    """What dump.c, built as C and as C++, and dump.rs print: the lines by their first word."""
    flags = [*STRICT, "-O2", f"-I{HERE}/driver", "-I."]
    sources = ["model.c", "model_invoke.c", HERE / "driver/recorder.c"]
    run("cc", "-std=c99", *flags, "-c", *sources, cwd=folder)
    objects = ["model.o", "model_invoke.o", "recorder.o"]
    run("cc", "-std=c99", *flags, HERE / "dump.c", *objects, "-o", "c", cwd=folder)
    run("c++", *flags, *objects, "-xc++", HERE / "dump.c", "-o", "c++", cwd=folder)
    run(
        *("clippy-driver", "--edition=2024", "-Dwarnings", "-Clink-arg=recorder.o"),
        *(HERE / "dump.rs", "-o", "rust"),
        cwd=folder,
        env={"MODEL_RS": str(folder / "model.rs")},
    )
    for program in ("c", "c++", "rust"):
        records = defaultdict(list)
        for line in run(folder / program).splitlines():
            kind, *fields = line.split()
            records[kind].append(fields)
        yield records


def checked_dumps(model, folder, flags=(), npu="ethos-u55-128", vela_flags=()):
    for language in ("c", "rust"):
        ours = [*flags, "--backend=vela", "--no-verify", "--emit", language, "--accelerator", npu]
        ours += ["--", *vela_flags]
        compile_model(model, folder, *ours)
    vela = ask_vela(model, folder, flags, npu, vela_flags)
    results = list(dumps(folder))
    for records in results:
        assert_driver_gets_what_vela_made(records, vela)
        assert_ports_lie_where_vela_put_them(records, vela)
    return results


def whole_lines(size):
    return -(-size // 32) * 32


def assert_driver_gets_what_vela_made(records, vela):
    (commands,), (weights, *scratches) = records["commands"], records["region"]
    assert commands[2] == "x" + vela["cmd_data"].tobytes().hex()
    padded = vela["weight_data"].tobytes().ljust(whole_lines(vela["weight_data"].nbytes), b"\0")
    assert weights[2] == "x" + padded.hex()
    sizes = [int(vela["scratch_size"]), int(vela["scratch_fast_size"])]
    assert [int(size) for _, size, _ in scratches] == [whole_lines(size) for size in sizes if size]
    assert [int(address) % 32 for address, _, _ in (commands, weights, *scratches)] == [0] * (
        2 + len(scratches)
    )
    assert records["status"] == [["-7"]]


def assert_ports_lie_where_vela_put_them(records, vela):
    for kind in ("input", "output"):
        fields = (vela[f"{kind}_{field}"] for field in ("elem_size", "region", "offset", "shape"))
        expected = [
            [element, region, offset, element * math.prod(shape)]
            for element, region, offset, shape in zip(*fields, strict=True)
        ]
        placed = [port for port in records[kind] if port[4] != "0"]
        assert [[int(number) for number in port[1:5]] for port in placed] == expected
        for port in placed:
            assert int(port[1]) * math.prod(map(int, port[7:])) == int(port[4])
    scratch = int(records["region"][1][0])
    for kind in ("input", "output"):
        assert records[f"first_{kind}"] == [[str(scratch + int(vela[f"{kind}_offset"][0]))]]


def test_odd_names_stay_text(tmp_path):
    for language in ("c", "rust"):
        compile_model(ODD, tmp_path, "--emit", language)
    for records in dumps(tmp_path):
        ports = [*records["input"], *records["output"], *records["variable"]]
        assert [(bytes.fromhex(port[0][1:]).decode(), "x".join(port[7:])) for port in ports] == [
            ('*/ #error "x"\n\\', "5"),
            ("unread", "7"),
            ("??/é1\x1b[2J\u202e", "1x4x4x2"),
            ("%s{0}\\", ""),
            ("a b", "5"),
            ("//", ""),
            ("int", "1x4x4x3"),
            ("state", "5"),
        ]


def test_a_repaired_network_with_fast_scratch_memory(tmp_path):
    model = ROOT / "examples/threshold.tosa"
    for records in checked_dumps(model, tmp_path, ["--emulate"], "ethos-u65-256", DEDICATED_SRAM):
        assert len(records["region"]) == 3


def test_integer_io_gives_the_scale_and_zero_point(tmp_path):
    for records in checked_dumps(HERE / "float_ports.tir", tmp_path, ["--integer-io"]):
        steps = [
            (np.float32(port[5]), int(port[6])) for port in records["input"] + records["output"]
        ]
        assert steps == [(np.float32(0.25), -3), (np.float32(0.1), 5)]


def test_the_graph_gives_a_zero_point_without_a_scale(tmp_path):
    for language in ("c", "rust"):
        compile_model(ROOT / "examples/qemu/kws.tir", tmp_path, "--emit", language)
    for records in dumps(tmp_path):
        assert [port[5:7] for port in records["input"]] == [["0", "-28"], ["0", "-28"]]


def test_the_sources_are_reproducible(tmp_path):
    (tmp_path / "elsewhere.tir").write_bytes(ODD.read_bytes())
    compile_model(ODD, tmp_path / "a")
    compile_model(tmp_path / "elsewhere.tir", tmp_path / "b")
    run("diff", "-r", tmp_path / "a", tmp_path / "b")


def test_two_models_link_together_in_their_sections_without_the_driver(tmp_path):
    compile_model(ODD, tmp_path, "--name", "one")
    compile_model(ODD, tmp_path, "--name", "two", "--weights-section", ".ospi")
    (tmp_path / "both.c").write_text('#include "one.h"\n#include "two.h"\n')
    link = ["-mcpu=cortex-m55", "-nostdlib", "-r", "-o", "all.o"]
    run("arm-none-eabi-gcc", *STRICT, *link, "one.c", "two.c", "both.c", cwd=tmp_path)
    undefined = run("arm-none-eabi-nm", "--undefined-only", "--just-symbols", tmp_path / "all.o")
    assert set(undefined.split()) <= {"memcpy", "memset"}
    rows = map(str.split, run("arm-none-eabi-objdump", "-h", tmp_path / "all.o").splitlines())
    assert {row[1] for row in rows if row[-1:] == ["2**5"]} == {
        ".rodata.one_command_stream",
        ".rodata.one_weights",
        ".rodata.two_command_stream",
        ".ospi",
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--no-such-flag"], "Vela refused its flags: unrecognized arguments: --no-such-flag"),
        ([*DEDICATED_SRAM[:-1], "Typo"], "Typo"),
        (["--cop-format", "COP2"], "COP1"),
    ],
)
def test_velas_real_complaints_are_one_message(flags, cause, tmp_path):
    said = run("tosa-u55", "compile", ODD, "-o", tmp_path / "out", "--", *flags, fails=True)
    assert cause in said.splitlines()[-1] and "Traceback" not in said
    assert not (tmp_path / "out").exists()


def test_every_region_has_the_alignment_that_vela_was_asked_for(tmp_path):
    for language in ("c", "rust"):
        compile_model(ODD, tmp_path, "--emit", language, "--", "--cpu-tensor-alignment=256")
    assert "MODEL_ALIGNMENT 256\n" in (tmp_path / "model.h").read_text()
    for records in dumps(tmp_path):
        regions = records["commands"] + records["region"]
        assert [int(address) % 256 for address, _, _ in regions] == [0, 0, 0]
