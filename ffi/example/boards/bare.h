/* What the boards without an operating system share. */
#ifndef BARE_H
#define BARE_H

#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* From the linker script. */
extern uint32_t stack_top[], stack_bottom[];

/* Sets up memory, runs main, and stops the emulator with its status. */
void run_main(void);

/* Stops the emulator after a fault. */
void crash(void);

/* Asks the debugger, or the emulator, for a service. */
intptr_t semihost(uintptr_t operation, const void *arguments);

/* On Cortex-M, starts the clock behind port_millis. */
void start_systick(uint32_t hertz);

#endif
