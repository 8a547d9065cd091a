/* QEMU's BBC micro:bit: an nRF51, with a Cortex-M0 and 16 KiB of RAM. */
#include "bare.h"

#define UART(offset) REGISTER(0x40002000 + (offset))

enum { STARTRX = 0x000, STARTTX = 0x008, RXDRDY = 0x108, TXDRDY = 0x11c };
enum { ENABLE = 0x500, RXD = 0x518, TXD = 0x51c };

void board_start(void) {
    UART(ENABLE) = 4;
    UART(STARTRX) = 1;
    UART(STARTTX) = 1;
    start_systick(16000000);
}

void board_serial_put(uint8_t byte) {
    UART(TXDRDY) = 0;
    UART(TXD) = byte;
    while (!UART(TXDRDY)) {}
}

int board_serial_get(void) {
    if (!UART(RXDRDY)) return -1;
    UART(RXDRDY) = 0;
    return UART(RXD) & 0xff;
}
