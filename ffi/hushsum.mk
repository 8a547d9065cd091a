# Builds hushsum into a project that uses GNU Make:
#
#   include hushsum/ffi/hushsum.mk
#
#   firmware.elf: main.c $(HUSHSUM_LIBRARY)
#   	$(CC) $(CFLAGS) -I$(HUSHSUM_INCLUDE) -Wl,--gc-sections $^ -o $@
#
# CC and CFLAGS must be those of the target: Rust's target and the other tools are found through them.
# To build the archive elsewhere, set HUSHSUM_LIBRARY before the include. archive.sh explains HUSHSUM_FIXED_SCALES.

HUSHSUM_FOLDER := $(dir $(lastword $(MAKEFILE_LIST)))
HUSHSUM_INCLUDE := $(HUSHSUM_FOLDER)include
HUSHSUM_LIBRARY ?= libhushsum.a

# This file's rule must not become the default one.
hushsum_default_goal := $(.DEFAULT_GOAL)

# Cargo knows what is out of date, so it is always asked.
$(HUSHSUM_LIBRARY): hushsum_always
	@mkdir -p "$(@D)"
	@HUSHSUM_FIXED_SCALES="$(strip $(HUSHSUM_FIXED_SCALES))" \
		sh "$(HUSHSUM_FOLDER)archive.sh" "$@" "$(or $(strip $(HUSHSUM_TARGET)),auto)" \
		"$$($(CC) -print-prog-name=objcopy)" "$$($(CC) -print-prog-name=ar)" \
		$(lastword $(filter-out -%,$(CC))) $(filter -m% --target=%,$(CC) $(CFLAGS))

.PHONY: hushsum_always
.DEFAULT_GOAL := $(hushsum_default_goal)
