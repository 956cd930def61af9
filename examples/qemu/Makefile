# `make run` builds two programs for the Cortex-M55 and runs them under QEMU, with the NPU's work
# handed to the simulator. It needs tosa-u55, Cargo, arm-none-eabi-gcc, newlib and GNU Make 4.3.
CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m55 -mthumb -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -Werror -Ibuild -Iboard
LDFLAGS = --specs=rdimon.specs -Wl,--section-start=.vectors=0
QEMU = qemu-system-arm -machine mps3-an547 -display none -semihosting -kernel
BOARD = board/startup.c board/driver.c

KWS = --auto --ports kws.toml --self-test --output-dir build

run: run-streaming run-mixed

# NPU is the command that plays a call, with the NPU that the board has.
ifndef NPU
export NPU = cargo run --quiet --example npu -- ethos-u55-128
run-streaming run-mixed: simulator
simulator:
	cargo build --example npu
endif

run-streaming: build/retrained.bin
run-%: build/%.elf
	mkdir -p build/$* && cp -f $(filter %.bin,$^) $< build/$* && cd build/$* && $(QEMU) $*.elf

build/streaming.elf: streaming.c build/kws.c build/kws_invoke.c build/kws_image.c $(BOARD)
build/mixed.elf: mixed.c build/text.c build/text_invoke.c $(BOARD)
build/streaming.elf build/mixed.elf:
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lm

build/kws.c build/kws_invoke.c &: kws.tir kws.toml
	tosa-u55 compile $< $(KWS) --name kws

build/kws_image.c: kws.tir kws.toml
	tosa-u55 compile $< $(KWS) --name kws --emit bin

build/retrained.bin: retrained.tir kws.toml
	tosa-u55 compile $< $(KWS) --name retrained --emit bin --port-scale x=0.015625

build/text.c build/text_invoke.c &: text.tir
	tosa-u55 compile $< --auto --output-dir build --name text

.PHONY: run simulator
