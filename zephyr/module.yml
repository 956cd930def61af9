name: tosa-u55
build:
  cmake: zephyr
