"""Builds a copy of each example, as its own comments say to."""

import os
import shutil

import pytest
from conftest import HERE, ROOT, run

DRIVER = f"ETHOSU_INCLUDE_DIR={HERE}/driver"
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

    model.touch()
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


def test_cargo(examples):
    folder = examples / "cargo"
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace('"../.."', f"'{ROOT}'"))
    # The repository's versions and target directory spare most of the compiling.
    shutil.copy(ROOT / "Cargo.lock", folder)
    env = {"CARGO_TARGET_DIR": str(ROOT / "target"), **os.environ}

    def cargo(*words, **options):
        return run("cargo", *words, cwd=folder, env=env, **options)

    assert "cycles" in cargo("build")
    assert "clap" not in cargo("tree")
    assert "Compiling" not in cargo("build")
    cargo("fmt", "--check")
    cargo("clippy", "--", "-D", "warnings")

    cargo("build")
    shutil.copy(FLOAT_MODEL, examples / "threshold.tosa")
    assert "error[" in cargo("build", fails=True)
