# The nodes to add to a project of the CMSIS-Toolbox. Its device and startup stay as they are.
project:
  packs:
    - pack: ARM::ethos-u-core-driver

  components:
    - component: ARM::Machine Learning:NPU Support:Ethos-U Driver&Generic U55

  executes:
    - execute: Compile_model
      # The command starts in a folder of the Toolbox's choice, so every path is derived.
      run: ${CMAKE_COMMAND} -P $input(1)$ $input(0)$ $output(0)$
      input:
        - ../threshold.tosa
        - compile.cmake
      output:
        - generated/model.c
        - generated/model.h
        - generated/model_invoke.c

  add-path:
    - generated

  groups:
    - group: Model
      files:
        - file: ../classify.c
        - file: generated/model.c
        - file: generated/model_invoke.c
