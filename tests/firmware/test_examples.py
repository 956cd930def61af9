"""Builds a copy of each example, as its own comments say to."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import BOARD, ROOT, edit_after, run

DRIVER = f"ETHOSU_INCLUDE_DIR={BOARD}"
FLOAT_MODEL = ROOT / "vela-fixtures/models/fp_cnn.tosa"


@pytest.fixture
def examples(tmp_path):
    copy = tmp_path / "my firmware"
    for folder in ("examples", "cmake"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=lambda *_: ["build", "target"])
    return copy / "examples"


def change_times(folder):
    """Of all but the build tool's own bookkeeping."""
    made = (path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".o", ".obj", ".a"))
    return {path: path.stat().st_mtime_ns for path in made}


def assert_builds_once_and_follows_the_model(build, folder, model):
    assert "cycles" in run(*build, cwd=folder)
    library = folder / "build/libclassifier.a"
    assert "Tag_CPU_arch: v8.1-M.mainline" in run("arm-none-eabi-readelf", "-A", library)
    symbols = run("arm-none-eabi-nm", library)
    assert "R model_weights" in symbols and "U ethosu_invoke_v3" in symbols

    built = change_times(folder)
    assert "cycles" not in run(*build, cwd=folder)
    assert change_times(folder) == built

    edit_after(model, library)
    assert "cycles" in run(*build, cwd=folder)
    assert library.stat().st_mtime_ns > built[library]

    shutil.copy(FLOAT_MODEL, model)
    assert "error[" in run(*build, cwd=folder, fails=True)


def test_vela_alone_rejects_the_model(tmp_path):
    flags = ["--accelerator-config", "ethos-u55-128", "--output-format", "raw"]
    said = run("vela", ROOT / "examples/threshold.tosa", *flags, cwd=tmp_path, fails=True)
    assert "(Greater) could not run on NPU" in said


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake(generator, examples):
    folder = examples / "cmake"
    configure = ["cmake", "-B", "build", "--toolchain", "cortex-m55.cmake", "-G", generator]
    run(*configure, f"-D{DRIVER}", cwd=folder)
    build = ["cmake", "--build", "build"]
    assert_builds_once_and_follows_the_model(build, folder, examples / "threshold.tosa")


def test_make(examples):
    build = ["make", "-j2", DRIVER]
    assert_builds_once_and_follows_the_model(build, examples / "make", examples / "threshold.tosa")


def test_cargo(examples, tmp_path):
    """The build script is linked with the library as it has been built, which saves minutes."""
    folder = examples / "cargo"
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace('"../.."', f"'{ROOT}'"))
    shutil.copy(ROOT / "Cargo.lock", folder)
    assert "clap" not in run("cargo", "tree", cwd=folder)
    run("cargo", "fmt", "--check", cwd=folder)

    built = Path(shutil.which("tosa-u55")).parent
    library = [f"--extern=tosa_u55={built}/libtosa_u55.rlib", f"-Ldependency={built}/deps"]
    rustc = ["clippy-driver", "--edition=2024", "-Dwarnings", "--out-dir", tmp_path]
    options = {"cwd": folder, "env": {"OUT_DIR": str(tmp_path)}}
    run(*rustc, *library, "build.rs", **options)
    said = run(tmp_path / "build", **options)
    assert "cycles" in said and "cargo::rerun-if-changed=../threshold.tosa" in said
    assert "cargo::error" not in said
    run(*rustc, "--crate-type=lib", "src/lib.rs", **options)

    (examples / "threshold.tosa").write_bytes(b"no model")
    assert "cargo::error=" in run(tmp_path / "build", **options)


def streamed(weights, bias, shift, scale, zero_point, output_zero_point):
    """What the streaming example should print, worked out from real numbers."""
    frames = np.float32(0.3) * np.float32((7 * np.arange(6)[:, None] + 5 * np.arange(4)) % 11) - 1.5
    steps = np.clip(np.rint(frames / scale), -128 - zero_point, 127 - zero_point).astype(int)
    length = len(weights[0]) // 4
    steps = np.concatenate([np.zeros((length - 1, 4), int), steps])
    sums = np.array([weights @ steps[time : time + length].ravel() + bias for time in range(6)])
    scores = np.clip(((sums + (1 << shift - 1)) >> shift) + output_zero_point, -128, 127)
    return (0.0625 * (scores - output_zero_point)).tolist()


def test_a_streaming_model_goes_the_whole_way_on_a_cortex_m55(examples):
    said = run("make", "--silent", "run-streaming", cwd=examples / "qemu")
    lines = [line.split() for line in said.splitlines()]

    def printed(head):
        return [[float(word) for word in line[1:]] for line in lines if line[:1] == [head]]

    assert printed("self-test") == [[0], [0]]
    assert printed("load") == [[0], [-13]]
    weights = np.resize([3, -5, 7, 2, -4, 6, 1], (2, 16))
    assert printed("built-in") == streamed(weights, [40, -25], 4, 0.03125, -28, 5)
    weights = np.resize([-2, 9, 4, -7, 5], (2, 24))
    assert printed("updated") == streamed(weights, [-10, 90], 5, 0.015625, 11, -3)


def test_a_mixed_model_runs_on_a_cortex_m55(examples):
    folder = examples / "qemu"
    said = run("make", "--silent", "run-mixed", cwd=folder)
    assert "GATHER" in said and "TANH" in said and "in 2 parts" in said
    np.save(folder / "tokens.npy", np.int32([[3, 999, 41, 0]]))
    run("tosa-u55", "run", "text.tir", "--input=tokens.npy", "--output=scores.npy", cwd=folder)
    scores = " ".join(map(str, np.load(folder / "scores.npy").ravel()))
    assert said.splitlines()[-2:] == [f"scores {scores}", "status -3"]
