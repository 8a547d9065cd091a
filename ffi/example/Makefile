# The firmware for one BOARD. The folder BUILD holds its layout, its keys and its recordings, which
# ./run writes, and gets a script that boots it. Besides those of boards/boards.mk, BOARD may be
# `freertos` or `embassy`, which both run on the M4F.

SYSTEM := $(filter freertos embassy,$(BOARD))
override BOARD := $(if $(SYSTEM),m4f,$(BOARD))
HUSHSUM_LIBRARY = $(BUILD)/libhushsum.a
include boards/boards.mk
include ../hushsum.mk

sources = main.c learner.c network.c slip.c $(BOARD_SOURCES)
CFLAGS += -DREVEAL_UPDATES

$(BUILD)/boot: $(BUILD)/firmware.elf
	printf '#!/bin/sh\nexec $(QEMU) ./firmware.elf\n' >$@
	chmod +x $@

ifeq ($(SYSTEM),freertos)
kernel := $(shell ./download freertos)
port = $(kernel)/portable/GCC/ARM_CM4F
sources = freertos/main.c learner.c network.c slip.c $(filter-out %/systick.c,$(BOARD_SOURCES)) $(BUILD)/kernel.o
CFLAGS += -I. -Ifreertos -isystem $(kernel)/include -isystem $(port)
LDFLAGS := -Wl,--defsym=ram_size=32K $(LDFLAGS)

$(BUILD)/kernel.o: freertos/FreeRTOSConfig.h
	$(CC) $(filter-out -W%,$(CFLAGS)) -r -nostdlib -o $@ $(port)/port.c $(addprefix $(kernel)/,tasks.c queue.c list.c)
endif

ifeq ($(SYSTEM),embassy)
$(BUILD)/firmware.elf: hushsum_always
	cd embassy && DEVICE=$(BUILD) cargo build --quiet --locked --release $(HUSHSUM_CARGO_FLAGS)
	cp $(CARGO_TARGET_DIR)/thumbv7em-none-eabihf/release/hushsum-embassy $@
else
$(BUILD)/firmware.elf: $(sources) $(HUSHSUM_LIBRARY) $(wildcard *.h $(BUILD)/*.h $(BUILD)/*.inc)
	$(CC) $(CFLAGS) -I$(HUSHSUM_INCLUDE) -I$(BUILD) $(LDFLAGS) $(sources) $(HUSHSUM_LIBRARY) -lm -o $@
endif
