#include "nonce.h"

#include <string.h>

#include "hushsum.h"
#include "port.h"

static uint32_t boot;
static uint64_t drawn;

bool nonce_start(void) {
    uint32_t last;
    /* Saved before it is used, so a power cut can skip a number but never repeat one. */
    if (port_load(&last) && last != UINT32_MAX && port_save(last + 1)) boot = last + 1;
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
