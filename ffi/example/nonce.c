#include "nonce.h"

#include <string.h>

#include "board.h"
#include "hushsum.h"

static uint32_t boot;
static uint64_t drawn;

bool nonce_start(void) {
    const uint32_t next = board_load() + 1;
    /* Saved before it is used, so a power cut can skip a number but never repeat one. */
    if (next != 0 && board_save(next)) boot = next;
    return boot != 0;
}

int nonce_next(void *context, uint8_t *nonce) {
    (void)context;
    drawn++;
    memset(nonce, 0, HUSHSUM_NONCE_SIZE);
    memcpy(nonce, &boot, sizeof boot);
    memcpy(nonce + sizeof boot, &drawn, sizeof drawn);
    return boot == 0;
}
