# Compiles a TOSA model to C as part of a firmware build. Needs CMake 3.20.
#
#   tosa_u55_add_model(<target> MODEL <file>
#                      [NAME <prefix>]          of files and symbols; default: model
#                      [ACCELERATOR <npu>]      default: ethos-u55-128
#                      [FLAGS <flag>...]        for `tosa-u55 compile`, such as --emulate
#                      [VELA_FLAGS <flag>...]   for Vela
#                      [NO_INVOKE])             leave out the file that needs the driver
#
# The generated sources are added to <target>, which is created as a static library
# unless it exists. Relative paths start at the current source directory.
# Set TOSA_U55_EXECUTABLE if tosa-u55 is not on PATH.

include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25)

function(tosa_u55_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INVOKE" "MODEL;NAME;ACCELERATOR" "FLAGS;VELA_FLAGS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tosa_u55_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "tosa_u55_add_model: MODEL <file> is required")
  endif()
  if(NOT DEFINED arg_NAME)
    set(arg_NAME model)
  endif()
  if(DEFINED arg_ACCELERATOR)
    list(APPEND arg_FLAGS --accelerator "${arg_ACCELERATOR}")
  endif()
  find_program(TOSA_U55_EXECUTABLE tosa-u55 NO_CMAKE_FIND_ROOT_PATH REQUIRED)

  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(dir "${CMAKE_CURRENT_BINARY_DIR}/tosa-u55/${target}")
  set(stem "${dir}/${arg_NAME}")
  set(outputs "${stem}.c" "${stem}.h" "${stem}_invoke.c")
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${TOSA_U55_EXECUTABLE}" compile "${model}" --output-dir "${dir}" --name "${arg_NAME}"
            --depfile "${stem}.d" ${arg_FLAGS} -- ${arg_VELA_FLAGS}
    DEPENDS "${model}"
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling ${arg_MODEL} for the NPU"
    VERBATIM)

  if(NOT TARGET ${target})
    add_library(${target} STATIC)
  endif()
  # A custom command serves only its own directory, and <target> may be from another.
  add_custom_target(${target}_${arg_NAME}_sources DEPENDS ${outputs})
  add_dependencies(${target} ${target}_${arg_NAME}_sources)
  set_source_files_properties(${outputs} TARGET_DIRECTORY ${target} PROPERTIES GENERATED TRUE)

  if(arg_NO_INVOKE)
    list(REMOVE_ITEM outputs "${stem}_invoke.c")
  endif()
  target_sources(${target} PRIVATE ${outputs})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${dir}>")
endfunction()
