/* A POSIX process as a board: its serial port is standard input and output. */
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "board.h"

static bool readable(int millis) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, millis) > 0;
}

void board_start(void) {}

uint32_t port_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000 + (uint32_t)(now.tv_nsec / 1000000);
}

void board_nap(void) { readable(1); }

void board_serial_put(uint8_t byte) {
    if (write(STDOUT_FILENO, &byte, 1) != 1) exit(1);
}

int board_serial_get(void) {
    uint8_t byte;
    if (!readable(0)) return -1;
    if (read(STDIN_FILENO, &byte, 1) != 1) exit(0);
    return byte;
}

void board_print(const char *text) { fputs(text, stderr); }

bool port_load(uint32_t *word) {
    const int file = open("flash.bin", O_RDONLY);
    if (file < 0) return false;
    const bool whole = read(file, word, sizeof *word) == sizeof *word;
    return close(file) == 0 && whole;
}

bool port_save(uint32_t word) {
    const int file = open("flash.bin", O_WRONLY | O_SYNC);
    if (file < 0) return false;
    const bool whole = write(file, &word, sizeof word) == sizeof word;
    return close(file) == 0 && whole;
}
