# The compiler, the emulator and the sources of each BOARD.

boards := $(dir $(lastword $(MAKEFILE_LIST)))
bare = -nostartfiles -Wl,--defsym=flash_origin=$(1),--defsym=ram_origin=$(2) -T $(boards)memory.ld
emulator = -nodefaults -display none -serial stdio -semihosting-config enable=on -kernel

ifeq ($(BOARD),m0)
  HUSHSUM_TARGET = thumbv6m-none-eabi
  CC = arm-none-eabi-gcc
  CFLAGS = -mcpu=cortex-m0 -mthumb
  LDFLAGS = $(call bare,0,0x20000000) --specs=nano.specs
  board_sources = bare.c cortex_m.c microbit.c
  QEMU = qemu-system-arm -M microbit $(emulator)
else ifneq ($(filter m4 m4f,$(BOARD)),)
  HUSHSUM_TARGET = thumbv7em-none-eabi$(if $(filter m4f,$(BOARD)),hf)
  CC = arm-none-eabi-gcc
  CFLAGS = -mcpu=cortex-m4 -mthumb $(if $(filter m4f,$(BOARD)),-mfloat-abi=hard -mfpu=fpv4-sp-d16,-mfloat-abi=soft)
  LDFLAGS = $(call bare,0,0x20000000) --specs=nano.specs
  board_sources = bare.c cortex_m.c mps2.c
  QEMU = qemu-system-arm -M mps2-an386 -nic user,restrict=on $(emulator)
else ifeq ($(BOARD),rv32)
  HUSHSUM_TARGET = riscv32imc-unknown-none-elf
  CC = riscv64-unknown-elf-gcc
  CFLAGS = -march=rv32imc -mabi=ilp32 --specs=picolibc.specs
  LDFLAGS = $(call bare,0x80000000,0x80100000)
  board_sources = bare.c virt.c
  QEMU = qemu-system-riscv32 -M virt -cpu rv32,a=off,f=off,d=off -bios none $(emulator)
else ifeq ($(BOARD),host)
  HUSHSUM_TARGET = host
  CFLAGS = -g $(SANITIZE)
  SANITIZE ?= -fsanitize=address,undefined -fno-sanitize-recover=all
  board_sources = host.c
else
  $(error BOARD must be m0, m4, m4f, rv32 or host)
endif

BOARD_SOURCES := $(addprefix $(boards),$(board_sources))
CFLAGS += -std=c99 -Os -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror \
	-ffunction-sections -fdata-sections -I$(boards)
LDFLAGS += -Wl,--gc-sections
