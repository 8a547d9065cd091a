/* All that the example needs of its hardware. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts the clock and the serial port. */
void board_start(void);

uint32_t board_millis(void);

/* Sleeps for about a millisecond. */
void board_nap(void);

void board_serial_put(uint8_t byte);

/* The next byte, or -1 if none has come. */
int board_serial_get(void);

/* The debugger's console. */
void board_print(const char *text);

/* A word that outlasts a reboot; 0 on a new device. */
uint32_t board_load(void);
bool board_save(uint32_t word);

#endif
