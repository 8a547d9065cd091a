/* What every Cortex-M has. */
#include "bare.h"

/* Only an operating system has the first two. */
__attribute__((weak)) void on_service_call(void), on_pending_service(void);
void on_tick(void), reset(void);

void reset(void) {
#ifdef __ARM_FP
    REGISTER(0xe000ed88) |= 0xfu << 20; /* CPACR: allow the floating-point unit */
    __asm__ volatile("dsb; isb");
#endif
    run_main();
}

__attribute__((section(".start"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*faults[9])(void), (*system[5])(void);
} vectors = {stack_top,
             reset,
             {crash, crash, crash, crash, crash},
             {on_service_call, 0, 0, on_pending_service, on_tick}};

intptr_t semihost(uintptr_t operation, const void *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return (intptr_t)r0;
}
