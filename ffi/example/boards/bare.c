/* Start-up, and a console and storage through semihosting. A file stands in for a page of flash. */
#include "bare.h"

enum { OPEN = 0x01, CLOSE = 0x02, PRINT = 0x04, WRITE = 0x05, READ = 0x06, EXIT = 0x20 };
enum { READING = 1, UPDATING = 3 };

extern uint32_t data_image[], data_start[], data_end[], bss_end[];

int main(void);

static void stop(int status) {
    const uintptr_t application_exit[] = {0x20026, (uintptr_t)status};
    semihost(EXIT, application_exit);
}

void run_main(void) {
    const uint32_t *image = data_image;
    for (uint32_t *word = data_start; word < bss_end; word++) {
        *word = word < data_end ? *image++ : 0;
    }
    stop(main());
}

void crash(void) {
    board_print("the CPU took a fault\n");
    stop(2);
}

void board_print(const char *text) { semihost(PRINT, text); }

static bool transfer(uintptr_t operation, uintptr_t mode, uint32_t *word) {
    static const char name[] = "flash.bin";
    const uintptr_t opening[] = {(uintptr_t)name, mode, sizeof name - 1};
    const intptr_t file = semihost(OPEN, opening);
    if (file < 0) return false;
    const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)word, sizeof *word};
    const bool whole = semihost(operation, arguments) == 0;
    return semihost(CLOSE, arguments) == 0 && whole;
}

bool port_load(uint32_t *word) { return transfer(READ, READING, word); }

/* In place: a power cut must never leave the file empty. */
bool port_save(uint32_t word) { return transfer(WRITE, UPDATING, &word); }
