# The firmware for one BOARD. The folder BUILD holds its layout.h, keys.h and digits.inc, which
# ./run writes, and gets a script that boots it.

HUSHSUM_LIBRARY = $(BUILD)/libhushsum.a
include boards/boards.mk
include ../hushsum.mk

# Two copies of the network leave no RAM for more.
CFLAGS += -DUPLINK_BURST=6

sources = main.c network.c nonce.c slip.c uplink.c $(BOARD_SOURCES)

$(BUILD)/boot: $(BUILD)/firmware.elf
	printf '#!/bin/sh\nexec $(QEMU) ./firmware.elf\n' >$@
	chmod +x $@

$(BUILD)/firmware.elf: $(sources) $(HUSHSUM_LIBRARY) $(wildcard *.h $(BUILD)/*.h $(BUILD)/*.inc)
	$(CC) $(CFLAGS) -I$(HUSHSUM_INCLUDE) -I$(BUILD) $(LDFLAGS) $(sources) $(HUSHSUM_LIBRARY) -lm -o $@
