/* Unless it asks for more, every board gets the micro:bit's 16 KiB of RAM. The stack comes first, so
 * that an overflow faults. */
MEMORY {
    flash (rx) : ORIGIN = flash_origin, LENGTH = 256K
    ram (rw) : ORIGIN = ram_origin, LENGTH = DEFINED(ram_size) ? ram_size : 16K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.start)) *(.text*) *(.rodata*) *(.srodata*) . = ALIGN(8); } > flash
    .stack (NOLOAD) : { stack_bottom = .; . += 5K; stack_top = .; } > ram
    .data : ALIGN(8) { data_start = .; *(.data*) *(.sdata*) . = ALIGN(8); data_end = .; } > ram AT > flash
    .bss (NOLOAD) : { *(.bss*) *(.sbss*) *(COMMON) . = ALIGN(8); bss_end = .; } > ram
    data_image = LOADADDR(.data);
    /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame) }
}
