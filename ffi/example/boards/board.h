/* What each board offers, beside the clock and the storage of port.h. */
#ifndef BOARD_H
#define BOARD_H

#include "../port.h"

/* Starts the clock and the serial port. */
void board_start(void);

/* Sleeps for about a millisecond. */
void board_nap(void);

void board_serial_put(uint8_t byte);

/* The next byte, or -1 if none has come. */
int board_serial_get(void);

/* The debugger's console. */
void board_print(const char *text);

#endif
