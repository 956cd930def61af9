# make [ETHOSU_INCLUDE_DIR=<where the Ethos-U core driver's ethosu_driver.h is>]
CC = arm-none-eabi-gcc
AR = arm-none-eabi-ar
CFLAGS = -mcpu=cortex-m55 -mthumb -mfloat-abi=hard -O2 -Wall -Wextra -Werror
CPPFLAGS = -Ibuild

OBJECTS = build/classify.o build/model.o
ifdef ETHOSU_INCLUDE_DIR
OBJECTS += build/model_invoke.o
CPPFLAGS += -I$(ETHOSU_INCLUDE_DIR)
endif

build/libclassifier.a: $(OBJECTS)
	$(AR) rcs $@ $^

# One run makes all three files. `&:` needs GNU Make 4.3.
build/model.c build/model.h build/model_invoke.c &: ../threshold.tosa Makefile
	tosa-u55 compile $< --emulate --output-dir build --name model --depfile build/model.d

$(OBJECTS): build/model.h

build/classify.o: ../classify.c
	$(COMPILE.c) -o $@ $<

-include $(wildcard build/model.d)
