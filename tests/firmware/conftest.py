"""The tests that need Vela and compilers. tools/test-firmware puts those on PATH."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
QEMU_EXAMPLE = ROOT / "examples/qemu"
BOARD = QEMU_EXAMPLE / "board"

INCLUDES = ["-I.", f"-I{BOARD}"]
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wshadow", "-Wcast-align", "-pedantic"]
SANITIZED = ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORTEX_M55 = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]
FOR_QEMU = [
    *(BOARD / "startup.c", "--specs=rdimon.specs"),
    "-Wl,--section-start=.vectors=0",
]
QEMU = ["qemu-system-arm", "-M", "mps3-an547", "-display", "none", "-semihosting", "-kernel"]
DEDICATED_SRAM = [
    *("--config", "Arm/vela.ini", "--system-config", "Ethos_U65_High_End"),
    *("--memory-mode", "Dedicated_Sram"),
]


def run(*command, fails=False, npu="npu ethos-u55-128", env=None, **options):
    """Runs a command and returns all that it printed. `npu` is what plays the driver's calls."""
    env = {**os.environ, "NPU": npu, "ASAN_OPTIONS": "detect_leaks=0", **(env or {})}
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, **options
    )
    assert (done.returncode != 0) == fails, done.stdout
    return done.stdout


def edit_after(path, product):
    """Makes `path` newer than `product`. File times move in ticks, which a quick build fits in."""
    while path.stat().st_mtime_ns <= product.stat().st_mtime_ns:
        path.touch()


def compile_model(model, folder, *flags, **options):
    return run("tosa-u55", "compile", model, "--output-dir", folder, *flags, **options)


def compile_every_form(model, folder, *flags):
    """The tests do the comparing, so `compile` need not."""
    for form in ("c", "rust", "bin"):
        compile_model(model, folder, "--auto", "--no-verify", "--self-test", "--emit", form, *flags)


def link_rust(source, folder, for_qemu=False):
    """Builds a `no_std` program round the folder's model.rs, and returns the command to link it."""
    flags = ["--edition=2024", "-Dwarnings", "-Cpanic=abort", "--crate-type=staticlib"]
    linker = ["cc"]
    if for_qemu:
        sysroot = run(ROOT / "tools/thumb-sysroot").splitlines()[-1]
        flags += ["--target=thumbv8m.main-none-eabihf", f"--sysroot={sysroot}"]
        linker = [*CORTEX_M55, *FOR_QEMU, "-Wl,--gc-sections,--undefined=vectors,-z,noexecstack"]
    env = {"MODEL_RS": str(folder / "model.rs")}
    run("clippy-driver", *flags, "-Copt-level=1", source, "-o", "rust.a", cwd=folder, env=env)
    return [*linker, "rust.a", BOARD / "driver.c"]
