/* What every Cortex-M has. */
#include "bare.h"

static volatile uint32_t millis;

static void tick(void) { millis++; }

void reset(void);

void reset(void) {
#ifdef __ARM_FP
    REGISTER(0xe000ed88) |= 0xfu << 20; /* CPACR: allow the floating-point unit */
    __asm__ volatile("dsb; isb");
#endif
    run_main();
}

__attribute__((section(".start"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*faults[13])(void), (*systick)(void);
} vectors = {stack_top, reset, {crash, crash, crash, crash, crash}, tick};

intptr_t semihost(uintptr_t operation, const void *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return (intptr_t)r0;
}

void start_systick(uint32_t hertz) {
    REGISTER(0xe000e014) = hertz / 1000 - 1; /* reload */
    REGISTER(0xe000e010) = 7;                /* count CPU cycles, and interrupt */
}

uint32_t port_millis(void) { return millis; }

void board_nap(void) { __asm__ volatile("wfi"); }
