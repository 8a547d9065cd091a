/* QEMU's MPS2 with the AN386 image: a Cortex-M4F. */
#include "bare.h"

#define UART(offset) REGISTER(0x40004000 + (offset))

enum { DATA = 0x00, STATE = 0x04, CONTROL = 0x08, DIVIDER = 0x10 };
enum { TX = 1, RX = 2 };

void board_start(void) {
    UART(DIVIDER) = 16;
    UART(CONTROL) = TX | RX;
    start_systick(25000000);
}

void board_serial_put(uint8_t byte) {
    while (UART(STATE) & TX) {}
    UART(DATA) = byte;
}

int board_serial_get(void) { return UART(STATE) & RX ? (int)(UART(DATA) & 0xff) : -1; }
