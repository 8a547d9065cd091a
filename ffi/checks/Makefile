# The programs behind CI's stages `firmware`, `constant-time` and `conformance`, for one BOARD in one
# folder, BUILD.

HUSHSUM_LIBRARY = $(BUILD)/libhushsum.a
include ../example/boards/boards.mk
include ../hushsum.mk

CFLAGS += -I$(HUSHSUM_INCLUDE) $(if $(HUSHSUM_FIXED_SCALES),-DFIXED_SCALES)

$(BUILD)/%.elf: %.c fixture.c $(BOARD_SOURCES) $(HUSHSUM_LIBRARY) fixture.h $(HUSHSUM_INCLUDE)/hushsum.h
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.c,$^) $(filter %.a,$^) -o $@

$(BUILD)/frozen-%.elf: ../../frozen/%/c/program.c $(BOARD_SOURCES) $(HUSHSUM_LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

# Built as any other Rust library would be, so it also shows that the two link together.
rust_target = $(shell HUSHSUM_PRINT_TARGET=1 sh ../archive.sh - auto - - $(CC) $(filter -m%,$(CFLAGS)))
$(BUILD)/libprobe.a: hushsum_always
	RUSTFLAGS="$(HUSHSUM_RUSTFLAGS)" cargo rustc --quiet --locked -p hushsum-probe --crate-type staticlib \
		--profile firmware --target $(rust_target) --target-dir $(CARGO_TARGET_DIR) $(HUSHSUM_CARGO_FLAGS)
	cp $(CARGO_TARGET_DIR)/$(rust_target)/firmware/libhushsum_probe.a $@

$(BUILD)/constant_time.elf: secrets.c secrets.h
with_client = $(addprefix $(BUILD)/,client.elf client_footprint.elf constant_time.elf)
$(with_client): turn.c turn.h
$(with_client) $(BUILD)/vectors.elf: $(BUILD)/libprobe.a
$(with_client) $(BUILD)/vectors.elf: LDFLAGS += -Wl,-z,noexecstack

$(BUILD)/trace.so: trace.c
	cc -std=c99 -O2 -Wall -Wextra -Werror -shared -fPIC $< -o $@ \
		-DQEMU_MAJOR=$$(qemu-system-arm --version | sed -n 's/.* version \([0-9]*\).*/\1/p')

print-%:
	@echo $($*)
