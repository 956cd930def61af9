# west build --board mps3/corstone300/fvp examples/zephyr
cmake_minimum_required(VERSION 3.20)

# Not needed if tosa-u55 is a project in the west manifest.
list(APPEND EXTRA_ZEPHYR_MODULES "${CMAKE_CURRENT_SOURCE_DIR}/../..")
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(classifier C)

target_sources(app PRIVATE src/main.c)
tosa_u55_add_model(app MODEL ../threshold.tosa
  FLAGS --auto --self-test --command-section npu_constants --weights-section npu_constants)
zephyr_linker_sources(SECTIONS npu.ld)
