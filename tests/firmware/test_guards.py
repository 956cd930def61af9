"""What keeps a firmware's mistake from becoming a wrong result."""

import shutil

import pytest
from conftest import (
    BOARD,
    CORTEX_M55,
    FOR_QEMU,
    HERE,
    INCLUDES,
    QEMU,
    QEMU_EXAMPLE,
    SANITIZED,
    STRICT,
    compile_every_form,
    compile_model,
    link_rust,
    run,
)

KWS = [QEMU_EXAMPLE / "kws.tir", "--ports", QEMU_EXAMPLE / "kws.toml"]
COUNTER = """
    tensor %total: i32[1] (100) {variable = true}
    %before: i32[1] = identity %total
    %after: i32[1] = intdiv %before, %x: i32[1]
    %total = identity %after
    output %after"""
SOURCES = {"c": ["model.c", "model_invoke.c"], "image": ["-DIMAGE", "model_image.c"]}
DRIVER = BOARD / "driver.c"


@pytest.fixture(scope="module")
def kws(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kws")
    compile_every_form(KWS[0], folder, *KWS[1:])
    compile_model(KWS[0], folder, "--name", "other", "--no-verify")
    return folder


@pytest.mark.parametrize("form", ["c", "image", "rust"])
def test_a_run_never_starts_from_junk_state(form, tmp_path):
    (tmp_path / "m.tir").write_text(COUNTER)
    compile_every_form(tmp_path / "m.tir", tmp_path)
    if form == "rust":
        env = {"MODEL_RS": str(tmp_path / "model.rs")}
        flags = ["--edition=2024", f"-Clink-arg={DRIVER}", "-o", "a.out"]
        run("rustc", *flags, HERE / "state.rs", cwd=tmp_path, env=env)
    else:
        (tmp_path / "other.tir").write_text("%y: f32[2] = abs %x: f32[2]\noutput %y")
        compile_model(tmp_path / "other.tir", tmp_path, "--auto", "--name", "other")
        sources = [HERE / "state.c", *SOURCES[form], "other.c", "other_invoke.c", DRIVER]
        run("cc", *SANITIZED, *STRICT, *INCLUDES, *sources, "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out", cwd=tmp_path).splitlines() == [
        "fresh 50",
        "shared 25",
        "restored 12",
        "overwritten -7",
        "reset 50",
        "failed -3",
        "afterwards -7",
        "junk -7",
    ]


def test_state_is_converted_between_scales(tmp_path):
    (tmp_path / "m.tir").write_text(
        "%new: i8[1] = negate %x: i8[1], i8(0), i8(10)\n"
        "%y: i8[1] = negate %old: i8[1], i8(-20), i8(0)\noutput %y, %new"
    )
    flags = [tmp_path / "m.tir", tmp_path, "--auto", "--state=new=old"]
    assert "zero points are 10 and -20" in compile_model(*flags, fails=True)
    compile_model(*flags, "--port-scale=new=0.5", "--port-scale=old=0.25", "--self-test")
    (tmp_path / "frames.bin").write_bytes(bytes([7, 100, 0]))
    run("cc", *INCLUDES, HERE / "play.c", *SOURCES["c"], DRIVER, cwd=tmp_path)
    # Each output is twice the input before it, as far as the state can hold that.
    lines = run(tmp_path / "a.out", cwd=tmp_path).splitlines()
    assert lines == ["self-test 0", "0 00", f"0 {14:02x}", f"0 {108:02x}"]


@pytest.mark.parametrize("name", ["model.c", "model.h", "model_invoke.c", "model_image.h"])
def test_files_of_two_builds_do_not_compile_together(name, kws, tmp_path):
    compile_every_form(QEMU_EXAMPLE / "retrained.tir", tmp_path, *KWS[1:])
    command = ["cc", *INCLUDES, "-fsyntax-only", "model.c", "model_invoke.c", "model_image.c"]
    run(*command, cwd=tmp_path)
    shutil.copy(kws / name, tmp_path)
    assert "is from another build" in run(*command, cwd=tmp_path, fails=True)


@pytest.mark.parametrize("form", ["c", "image", "rust"])
def test_unprivileged_code_needs_its_own_cache_routine(form, kws):
    """With a second model, whose weak definitions are the ones that the linker takes."""
    if form == "rust":
        command = link_rust(HERE / "play.rs", kws, for_qemu=True)
    else:
        code = (HERE / "play.c").read_text().replace("void tosa_u55_sync_cache", "void unused")
        (kws / "main.c").write_text(code.replace("ethosu_address_remap", "unused_remap"))
        command = [*CORTEX_M55, *FOR_QEMU, "other.c", "other_invoke.c", "main.c", DRIVER]
        command += SOURCES[form]
    command += [*INCLUDES, "-O2", HERE / "unprivileged.c"]
    qemu = [QEMU[0], "-semihosting-config", "userspace=on", *QEMU[1:], "a.out"]
    run(*command, cwd=kws)
    assert run(*qemu, cwd=kws) == ("load -8\n" if form == "image" else "self-test -8\n")
    run(*command, "-DOWN_ROUTINE", cwd=kws)
    assert run(*qemu, cwd=kws) == "self-test 0\n"


@pytest.mark.parametrize(("macs", "status"), [(128, -1), (64, -4)])
def test_a_driver_for_several_npus_shows_that_none_is_the_right_one(macs, status, kws):
    (kws / "several.c").write_text(
        "#include <ethosu_driver.h>\n"
        "#define ETHOSU_MULTI_VARIANT\n"
        "#define ethosu_invoke_v3(...) -1\n"
        "#define ethosu_reserve_driver_ex(product, log2_macs) \\\n"
        f"    ((product) == 0 && 1 << (log2_macs) == {macs} ? ethosu_reserve_driver() : NULL)\n"
        '#include "model_invoke.c"\n#include <stdio.h>\nstatic model_scratch_t scratch;\n'
        'int main(void) { printf("%d", model_self_test(NULL, &scratch, NULL)); }\n'
    )
    run("cc", *INCLUDES, "several.c", "model.c", DRIVER, cwd=kws)
    assert run(kws / "a.out") == str(status)


def test_weights_that_have_to_be_in_sram_get_a_section_that_says_so(tmp_path):
    flags = ["--config=Arm/vela.ini", "--system-config=Ethos_U55_High_End_Embedded"]
    compile_model(KWS[0], tmp_path, "--", *flags, "--memory-mode=Sram_Only")
    assert 'section(".sram.model_weights")' in (tmp_path / "model.c").read_text()
