# The compiler, the emulator and the sources of each BOARD.

boards := $(dir $(lastword $(MAKEFILE_LIST)))
bare = -nostartfiles -Wl,--defsym=flash_origin=$(1),--defsym=ram_origin=$(2) -T $(boards)memory.ld
emulator = -nodefaults -display none -serial stdio -semihosting-config enable=on -kernel

mps2-an385 = $(call bare,0,0x20000000) -DUART_BASE=0x40004000 -DHERTZ=25000000
mps2-an386 = $(mps2-an385)
mps2-an505 = $(call bare,0x10000000,0x38000000) -DUART_BASE=0x50200000 -DHERTZ=20000000
mps3-an547 = $(call bare,0,0x20000000) -DUART_BASE=0x59303000 -DHERTZ=32000000

# QEMU's machine, and the CPU's flags. It has no Cortex-M23, whose instructions an M33 has too.
mps_m3 = mps2-an385 -mcpu=cortex-m3
mps_m4 = mps2-an386 -mcpu=cortex-m4 -mfloat-abi=soft
mps_m4f = mps2-an386 -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16
mps_m23 = mps2-an505 -mcpu=cortex-m23
mps_m33 = mps2-an505 -mcpu=cortex-m33 -mfloat-abi=softfp
mps_m55 = mps3-an547 -mcpu=cortex-m55 -mfloat-abi=hard

ifeq ($(BOARD),m0)
  CC = arm-none-eabi-gcc
  CFLAGS = -mcpu=cortex-m0 -mthumb
  LDFLAGS = $(call bare,0,0x20000000) --specs=nano.specs
  board_sources = bare.c cortex_m.c systick.c microbit.c
  QEMU = qemu-system-arm -M microbit $(emulator)
else ifdef mps_$(BOARD)
  machine = $(firstword $(mps_$(BOARD)))
  CC = arm-none-eabi-gcc
  CFLAGS = $(filter -m%,$(mps_$(BOARD))) -mthumb
  LDFLAGS = $($(machine)) --specs=nano.specs
  board_sources = bare.c cortex_m.c systick.c mps.c
  QEMU = qemu-system-arm -M $(machine) -nic user,restrict=on $(emulator)
else ifeq ($(BOARD),rv32)
  CC = riscv64-unknown-elf-gcc
  CFLAGS = -march=rv32imc -mabi=ilp32 --specs=picolibc.specs
  LDFLAGS = $(call bare,0x80000000,0x80100000)
  board_sources = bare.c virt.c
  QEMU = qemu-system-riscv32 -M virt -cpu rv32,a=off,f=off,d=off -bios none $(emulator)
else ifeq ($(BOARD),host)
  CFLAGS = -g $(SANITIZE)
  SANITIZE ?= -fsanitize=address,undefined -fno-sanitize-recover=all
  board_sources = host.c
else
  $(error BOARD must be m0, m3, m4, m4f, m23, m33, m55, rv32 or host)
endif

BOARD_SOURCES := $(addprefix $(boards),$(board_sources))
CFLAGS += -std=c99 -Os -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror \
	-ffunction-sections -fdata-sections -I$(boards)
LDFLAGS += -Wl,--gc-sections
