# cmake -B build --toolchain cortex-m55.cmake && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(classifier C)

include(../../cmake/TosaU55.cmake)

set(ETHOSU_INCLUDE_DIR "" CACHE PATH "Where the Ethos-U core driver's ethosu_driver.h is")

add_library(classifier STATIC ../classify.c)
target_compile_options(classifier PRIVATE -Wall -Wextra -Werror)

if(ETHOSU_INCLUDE_DIR)
  target_include_directories(classifier PRIVATE "${ETHOSU_INCLUDE_DIR}")
else()
  set(driver NO_INVOKE)
endif()

tosa_u55_add_model(classifier MODEL ../threshold.tosa ${driver}
  ACCELERATOR ethos-u55-128
  FLAGS --emulate --max-sram 64KiB --max-flash 64KiB)
