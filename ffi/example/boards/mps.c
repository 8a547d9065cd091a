/* QEMU's MPS2 and MPS3 boards. boards.mk gives each one's UART_BASE and HERTZ. */
#include "bare.h"

#define UART(offset) REGISTER(UART_BASE + (offset))

enum { DATA = 0x00, STATE = 0x04, CONTROL = 0x08, DIVIDER = 0x10 };
enum { TX = 1, RX = 2 };

void board_start(void) {
    UART(DIVIDER) = 16;
    UART(CONTROL) = TX | RX;
    start_systick(HERTZ);
}

void board_serial_put(uint8_t byte) {
    while (UART(STATE) & TX) {}
    UART(DATA) = byte;
}

int board_serial_get(void) { return UART(STATE) & RX ? (int)(UART(DATA) & 0xff) : -1; }
