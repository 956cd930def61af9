# Gives a Zephyr application tosa_u55_add_model, for the NPU that its configuration names.
include("${CMAKE_CURRENT_LIST_DIR}/../cmake/TosaU55.cmake")

# Older releases of Zephyr have the second name.
set_property(GLOBAL PROPERTY TOSA_U55_ACCELERATOR
  "${CONFIG_ETHOS_U_NPU_NAME}${CONFIG_ARM_ETHOS_U_NPU_NAME}")
