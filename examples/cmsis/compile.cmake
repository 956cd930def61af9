# cmake -P compile.cmake MODEL GENERATED_FILE
#
# The Toolbox quotes each path in a command by itself, so the folder has to be derived here.
get_filename_component(folder "${CMAKE_ARGV4}" DIRECTORY)
execute_process(COMMAND tosa-u55 compile "${CMAKE_ARGV3}" --auto --output-dir "${folder}"
                COMMAND_ERROR_IS_FATAL ANY)
