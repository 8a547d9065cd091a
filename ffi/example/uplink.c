#include "uplink.h"

#include "board.h"
#include "nonce.h"
#include "slip.h"

#define TIMEOUT_MILLIS 60

static hushsum_link link;
static uint8_t window[1024];

/* Sends what there is to send, and waits for one answer. */
static hushsum_result step(void) {
    uint8_t packet[HUSHSUM_PACKET_SIZE];
    size_t size;
    do {
        TRY(hushsum_link_transmit(&link, packet, sizeof packet, &size));
        if (size) slip_send(packet, size);
    } while (size);

    /* A stray packet does not extend the wait. */
    const uint32_t deadline = board_millis() + TIMEOUT_MILLIS;
    while ((size = slip_receive(packet, sizeof packet, deadline))) {
        if (hushsum_link_receive(&link, packet, size) == HUSHSUM_OK) return HUSHSUM_OK;
    }
    return hushsum_link_timeout(&link);
}

static hushsum_result complete(void) {
    while (hushsum_link_status(&link) == HUSHSUM_BUSY) TRY(step());
    return hushsum_link_status(&link);
}

hushsum_result uplink_poll(const hushsum_keys *keys, const hushsum_layout *layout,
                           hushsum_news *news) {
    TRY(hushsum_link_poll(&link, keys, layout, nonce_next, NULL));
    TRY(complete());
    return hushsum_link_news(&link, news);
}

hushsum_result uplink_fetch(const hushsum_keys *keys, const hushsum_digest *digest, void *buffer,
                            size_t size) {
    TRY(hushsum_link_fetch(&link, keys, digest, 0, buffer, size));
    return complete();
}

hushsum_result uplink_begin(const hushsum_keys *keys) {
    return hushsum_link_upload(&link, keys, window, sizeof window);
}

int uplink_write(void *context, const uint8_t *bytes, size_t size) {
    (void)context;
    for (size_t taken; hushsum_link_write(&link, bytes, size, &taken) == HUSHSUM_OK;) {
        if (taken == size) return 0;
        bytes += taken;
        size -= taken;
        if (step() != HUSHSUM_OK) break;
    }
    return 1;
}

hushsum_result uplink_end(void) {
    TRY(hushsum_link_end(&link));
    return complete();
}
