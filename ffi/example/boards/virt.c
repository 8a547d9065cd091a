/* QEMU's virt machine, with an RV32IMC. */
#include "bare.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define TIME (*(volatile uint64_t *)0x0200bff8)
#define ALARM (*(volatile uint64_t *)0x02004000)

enum { DATA = 0, STATUS = 5, RECEIVED = 0x01, CAN_SEND = 0x20, TICKS_PER_MILLI = 10000 };

/* The timer may wake the CPU, but interrupts stay off. */
__asm__(".pushsection .start, \"ax\"\n"
        ".option push\n.option arch, +zicsr\n"
        ".global reset\nreset:\n"
        "la sp, stack_top\n"
        "la t0, 1f\ncsrw mtvec, t0\n"
        "li t0, 0x80\ncsrw mie, t0\n"
        "tail run_main\n"
        ".balign 4\n1: tail crash\n"
        ".option pop\n.popsection");

intptr_t semihost(uintptr_t operation, const void *arguments) {
    register uintptr_t a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 0x1f\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return (intptr_t)a0;
}

/* The port is ready from reset. Turning its FIFO on would drop a byte that has already come. */
void board_start(void) {}

uint32_t port_millis(void) { return (uint32_t)(TIME / TICKS_PER_MILLI); }

void board_nap(void) {
    ALARM = TIME + TICKS_PER_MILLI;
    __asm__ volatile("wfi");
}

void board_serial_put(uint8_t byte) {
    while (!(UART(STATUS) & CAN_SEND)) {}
    UART(DATA) = byte;
}

int board_serial_get(void) { return UART(STATUS) & RECEIVED ? UART(DATA) : -1; }
