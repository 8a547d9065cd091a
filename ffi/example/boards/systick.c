/* A Cortex-M's clock, without an operating system. */
#include "bare.h"

static volatile uint32_t millis;

void on_tick(void) { millis++; }

void start_systick(uint32_t hertz) {
    REGISTER(0xe000e014) = hertz / 1000 - 1; /* reload */
    REGISTER(0xe000e010) = 7;                /* count CPU cycles, and interrupt */
}

uint32_t port_millis(void) { return millis; }

void board_nap(void) { __asm__ volatile("wfi"); }
