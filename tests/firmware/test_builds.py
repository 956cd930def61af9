"""Build systems other than the examples', and the files that `compile` leaves for them."""

import os
import re
import shlex
import subprocess

import pytest
from conftest import BOARD, HERE, QEMU_EXAMPLE, ROOT, STRICT, compile_model, edit_after, run

KWS = QEMU_EXAMPLE / "kws.tir"


def cmake_project(folder, language, body):
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(test {language})\n"
        f"include({ROOT}/cmake/TosaU55.cmake)\ninclude_directories({BOARD})\n{body}"
    )
    return ["cmake", "-G", "Ninja", "-B", "build"]


@pytest.mark.parametrize(("language", "suffix"), [("CXX", "cpp"), ("C", "c")])
def test_a_cmake_project_of_one_language_links(language, suffix, tmp_path):
    folder = tmp_path / "R&D"
    folder.mkdir()
    (folder / f"main.{suffix}").write_text(
        f'#include "{QEMU_EXAMPLE}/mixed.c"\n#include "{BOARD}/driver.c"\n#include "kws_image.h"\n'
        "void reset(kws_image_t *image) { kws_image_reset(image); }\n"
    )
    body = f"""
        tosa_u55_add_model(models MODEL {QEMU_EXAMPLE}/text.tir NAME text FLAGS --auto)
        tosa_u55_add_model(models MODEL {KWS} NAME kws IMAGE image)
        file(WRITE image.txt ${{image}})
        add_executable(main main.{suffix})
        target_link_libraries(main models)"""
    run(*cmake_project(folder, language, body), cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    assert "scores" in run(folder / "build/main", cwd=folder)
    assert (folder / (folder / "image.txt").read_text()).read_bytes().startswith(b"TU55")


def test_two_cmake_models_cannot_share_their_symbols(tmp_path):
    (tmp_path / "main.c").touch()
    two = f"tosa_u55_add_model(a MODEL {KWS})\ntosa_u55_add_model(b MODEL {KWS})\n"
    assert "its own NAME" in run(*cmake_project(tmp_path, "C", two), cwd=tmp_path)
    linked = two + "add_executable(main main.c)\ntarget_link_libraries(main a b)"
    said = run(*cmake_project(tmp_path, "C", linked), cwd=tmp_path, fails=True)
    assert "ONLY_TARGET_WITH_NAME_model" in said
    one_target = two.replace("(b", "(a")
    assert "already" in run(*cmake_project(tmp_path, "C", one_target), cwd=tmp_path, fails=True)


@pytest.mark.parametrize("npu", ["ethos-u55-256", "ethos-u65-256"])
def test_the_zephyr_example_builds_against_a_stand_in_for_zephyr(npu, tmp_path):
    """Like Zephyr, the stand-in adds each module's folder, and defines `app` in the example's."""
    (tmp_path / "ZephyrConfig.cmake").write_text(f"""
        enable_language(C)
        set(CONFIG_ETHOS_U_NPU_NAME {npu})
        function(zephyr_linker_sources where file)
          configure_file(${{file}} ${{where}}.ld COPYONLY)
        endfunction()
        include_directories({BOARD})
        foreach(module IN LISTS EXTRA_ZEPHYR_MODULES)
          file(STRINGS ${{module}}/zephyr/module.yml line REGEX "cmake: ")
          string(REGEX REPLACE ".*: " "" folder "${{line}}")
          add_subdirectory(${{module}}/${{folder}} modules/tosa-u55)
        endforeach()
        add_library(app STATIC)
        add_executable(zephyr {BOARD}/driver.c)
        target_link_libraries(zephyr app)""")
    run("cmake", "-G", "Ninja", f"-DZephyr_DIR={tmp_path}", ROOT / "examples/zephyr", cwd=tmp_path)
    run("ninja", cwd=tmp_path)
    said = run(tmp_path / "zephyr", cwd=tmp_path, npu=f"npu {npu}")
    assert said == f"self-test 0 on the {npu}\n"
    placed = set(re.findall(r"\*\((\w+)\)", (tmp_path / "SECTIONS.ld").read_text()))
    rows = map(str.split, run("objdump", "--syms", tmp_path / "zephyr").splitlines())
    reached = ("model_weights", "model_command_stream", "stop_probes", "scratch", "fast_scratch")
    assert {row[-3] for row in rows if row and row[-1] in reached} == placed


def test_the_command_of_the_cmsis_recipe_makes_the_files_that_it_lists(tmp_path):
    """In a custom command like the one that the Toolbox's cbuild2cmake writes."""
    example, made = ROOT / "examples/cmsis", tmp_path / "my project"
    recipe = (example / "model.cproject.yml").read_text()
    model, script, *outputs = re.findall(r"^ +- ([\w./]+\.\w+)$", recipe, re.MULTILINE)
    paths = {"input": [example / model, example / script], "output": [made / it for it in outputs]}
    command = re.search(r"run: (.*)", recipe)[1]
    command = re.sub(r"\$(\w+)\((\d)\)\$", lambda at: f'"{paths[at[1]][int(at[2])]}"', command)
    listed = " ".join(f'"{path}"' for path in paths["output"])
    body = f"""
        add_custom_target(Compile_model ALL DEPENDS {listed})
        add_custom_command(OUTPUT {listed} COMMAND {command} USES_TERMINAL)"""
    run(*cmake_project(tmp_path, "NONE", body), cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert set(made.glob("*/*")) == set(paths["output"])


def test_no_section_is_named_on_macos(tmp_path):
    compile_model(KWS, tmp_path, "--self-test")
    flags = [*STRICT, f"-I{BOARD}", "-E", "model.c", "model_invoke.c"]
    assert "section(" in run("cc", *flags, cwd=tmp_path)
    assert "section(" not in run("cc", "-D__APPLE__", *flags, cwd=tmp_path)


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_make_and_ninja_follow_each_path_in_the_depfile(tool, tmp_path):
    model, ports = tmp_path / "lr=0.1 (a).tir", tmp_path / "a:b #1 $x 5%.toml"
    model.write_bytes(KWS.read_bytes())
    ports.write_text("version = 1")
    flags = shlex.join([model.name, "--ports", ports.name])
    (tmp_path / "compile").write_text(f"tosa-u55 compile {flags} -o . --emit rust --depfile d")
    (tmp_path / "Makefile").write_text("model.rs:\n\tsh compile\n-include d\n")
    (tmp_path / "build.ninja").write_text(
        "rule r\n command = sh compile\n depfile = d\nbuild model.rs: r\n"
    )
    for changed in (model, ports):
        run(tool, cwd=tmp_path)
        assert "cycles" not in run(tool, cwd=tmp_path)
        edit_after(changed, tmp_path / "model.rs")
        assert "cycles" in run(tool, cwd=tmp_path)
    model.rename(tmp_path / "a;b.tir")
    assert "misread the ';'" in compile_model(
        "a;b.tir", "out", "--depfile=d", cwd=tmp_path, fails=True
    )


def test_concurrent_compiles_leave_one_whole_set(tmp_path):
    """A model for the CPU alone needs no run of Vela, so the two writes come close together."""
    for size in (4, 8):
        (tmp_path / f"{size}.tir").write_text(f"%y: f32[{size}] = abs %x: f32[{size}]\noutput %y")

    def files(folder):
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    def start(size, folder):
        command = ["tosa-u55", "compile", f"{size}.tir", "-o", folder, "--auto", "--no-verify"]
        env = {**os.environ, "TOSA_U55_VELA": str(HERE / "stand-in-vela")}
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL)

    assert [start(size, str(size)).wait() for size in (4, 8)] == [0, 0]
    for _ in range(300):
        assert [process.wait() for process in [start(4, "both"), start(8, "both")]] == [0, 0]
        assert files("both") in (files("4"), files("8"))
