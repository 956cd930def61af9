# Compiles a model to C as part of a firmware build. Needs CMake 3.20.
#
#   tosa_u55_add_model(<target> MODEL <file>
#                      [NAME <prefix>]          of files and symbols; default: model
#                      [ACCELERATOR <npu>]      default: Zephyr's, or else ethos-u55-128
#                      [FLAGS <flag>...]        for `tosa-u55 compile`, such as --auto
#                      [VELA_FLAGS <flag>...]   flags as Vela takes them, such as --config
#                      [NO_INVOKE]              leave out the file that needs the driver
#                      [IMAGE <variable>])      add the loader instead, and set <variable> to
#                                               the path of NAME.bin
#
# The generated sources are added to <target>, which is created as a static library
# unless it exists. Relative paths start at the current source directory.
# Set TOSA_U55_EXECUTABLE if tosa-u55 is not on PATH.

include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25)

# A linker takes the first of two static libraries that define a symbol, and says nothing.
function(_tosa_u55_claim_name target name is_chosen)
  set(property TOSA_U55_ONLY_TARGET_WITH_NAME_${name})
  get_property(owners GLOBAL PROPERTY ${property})
  if(target IN_LIST owners)
    message(FATAL_ERROR "tosa_u55_add_model: ${target} has a model called ${name} already; "
                        "give each its own NAME")
  elseif(owners AND NOT is_chosen)
    message(WARNING "tosa_u55_add_model: ${owners} and ${target} both have a model called ${name}, "
                    "so one program cannot have both; give each its own NAME")
  endif()
  set_property(GLOBAL APPEND PROPERTY ${property} ${target})
  # With these, CMake refuses a target that links two owners.
  set_target_properties(${target} PROPERTIES ${property} ${target} INTERFACE_${property} ${target})
  set_property(TARGET ${target} APPEND PROPERTY COMPATIBLE_INTERFACE_STRING ${property})
endfunction()

function(tosa_u55_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg
    "NO_INVOKE" "MODEL;NAME;ACCELERATOR;IMAGE" "FLAGS;VELA_FLAGS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tosa_u55_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "tosa_u55_add_model: MODEL <file> is required")
  endif()
  set(is_named TRUE)
  if(NOT DEFINED arg_NAME)
    set(arg_NAME model)
    set(is_named FALSE)
  endif()
  if(NOT DEFINED arg_ACCELERATOR AND NOT arg_FLAGS MATCHES "(^|;)--(accelerator|target)")
    get_property(arg_ACCELERATOR GLOBAL PROPERTY TOSA_U55_ACCELERATOR)
  endif()
  if(arg_ACCELERATOR)
    list(APPEND arg_FLAGS --accelerator "${arg_ACCELERATOR}")
  endif()
  find_program(TOSA_U55_EXECUTABLE tosa-u55 NO_CMAKE_FIND_ROOT_PATH REQUIRED)

  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(dir "${CMAKE_CURRENT_BINARY_DIR}/tosa-u55/${target}")
  set(stem "${dir}/${arg_NAME}")
  if(DEFINED arg_IMAGE)
    set(symbols ${arg_NAME}_image)
    set(outputs "${stem}.bin" "${stem}_image.c" "${stem}_image.h")
    list(APPEND arg_FLAGS --emit bin)
    set(${arg_IMAGE} "${stem}.bin" PARENT_SCOPE)
  else()
    set(symbols ${arg_NAME})
    set(outputs "${stem}.c" "${stem}.h" "${stem}_invoke.c")
  endif()

  if(NOT TARGET ${target})
    add_library(${target} STATIC)
  endif()
  _tosa_u55_claim_name(${target} ${symbols} ${is_named})

  # Where a depfile cannot spell a path, the model and the program are all that is followed.
  if(NOT "${dir}${model}${TOSA_U55_EXECUTABLE}" MATCHES "[[=%|&<>\"'`^*?]")
    list(APPEND arg_FLAGS --depfile "${dir}/${symbols}.d")
    set(depfile DEPFILE "${dir}/${symbols}.d")
  else()
    set(depfile DEPENDS "${TOSA_U55_EXECUTABLE}")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${TOSA_U55_EXECUTABLE}" compile "${model}" --output-dir "${dir}" --name "${arg_NAME}"
            ${arg_FLAGS} -- ${arg_VELA_FLAGS}
    DEPENDS "${model}"
    ${depfile}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling ${arg_MODEL} for the NPU"
    VERBATIM)

  # A custom command serves only its own directory, and <target> may be from another.
  add_custom_target(${target}_${symbols}_sources DEPENDS ${outputs})
  add_dependencies(${target} ${target}_${symbols}_sources)
  set_source_files_properties(${outputs} TARGET_DIRECTORY ${target} PROPERTIES GENERATED TRUE)

  list(FILTER outputs EXCLUDE REGEX "\\.bin$")
  if(arg_NO_INVOKE)
    list(REMOVE_ITEM outputs "${stem}_invoke.c")
  endif()
  target_sources(${target} PRIVATE ${outputs})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${dir}>")

  if(NOT CMAKE_C_COMPILER_LOADED)
    # A project without C would skip the sources in silence. They are C++ too.
    list(FILTER outputs INCLUDE REGEX "\\.c$")
    set_source_files_properties(${outputs} TARGET_DIRECTORY ${target} PROPERTIES LANGUAGE CXX)
  elseif(CMAKE_C_COMPILER_ID MATCHES "^(GNU|Clang)$" AND NOT WIN32 AND NOT DEFINED ZEPHYR_BASE)
    # Float operators on the CPU may need libm. target_link_libraries would bind the caller to
    # one of its two signatures.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES m)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES m)
  endif()
endfunction()
