#include "uplink.h"

#include <string.h>

#include "nonce.h"
#include "port.h"

/* The longest packet in either direction, from 51 bytes. */
#ifndef UPLINK_PACKET_SIZE
#define UPLINK_PACKET_SIZE HUSHSUM_PACKET_SIZE
#endif

/* The packets that go or come in a row, from 3 to 32. More take fewer round trips, and more RAM. */
#ifndef UPLINK_BURST
#define UPLINK_BURST 8
#endif

static hushsum_link leader;
static hushsum_timer timer;
/* For a burst of a patch's chunks, or of a report's frames. */
static uint8_t window[UPLINK_BURST * (UPLINK_PACKET_SIZE - 11)];

/* Sends what there is to send, and waits for one answer. */
static hushsum_result step(void) {
    uint8_t packet[UPLINK_PACKET_SIZE];
    size_t size, sent = 0;
    for (;; sent++) {
        TRY(hushsum_link_transmit(&leader, packet, sizeof packet, &size));
        if (size == 0) break;
        port_send(packet, size);
    }

    uint32_t wait;
    TRY(hushsum_timer_start(&timer, port_millis(), sent, &wait));
    /* A stray packet does not extend the wait. */
    const uint32_t deadline = port_millis() + wait;
    while ((size = port_receive(packet, sizeof packet, deadline))) {
        if (hushsum_link_receive(&leader, packet, size) == HUSHSUM_OK) {
            return hushsum_timer_answered(&timer, port_millis());
        }
    }
    TRY(hushsum_timer_expired(&timer));
    return hushsum_link_timeout(&leader);
}

static hushsum_result complete(void) {
    while (hushsum_link_status(&leader) == HUSHSUM_BUSY) TRY(step());
    return hushsum_link_status(&leader);
}

hushsum_result uplink_poll(const hushsum_keys *keys, const hushsum_layout *layout,
                           hushsum_news *news) {
    static const hushsum_radio radio = {UPLINK_PACKET_SIZE, UPLINK_BURST, 0};
    TRY(hushsum_link_poll_radio(&leader, &radio, keys, layout, nonce_next, NULL));
    TRY(complete());
    return hushsum_link_news(&leader, news);
}

hushsum_result uplink_fetch(const hushsum_digest *digest, void *buffer, size_t size) {
    TRY(hushsum_link_fetch(&leader, digest, 0, buffer, size));
    return complete();
}

static hushsum_result apply(const hushsum_download *download, void *model, size_t size) {
    hushsum_patch patch;
    TRY(hushsum_patch_begin(&patch, download, model, size));
    for (uint64_t at = 0; at < download->size; at += sizeof window) {
        const uint64_t left = download->size - at;
        const size_t piece = left < sizeof window ? (size_t)left : sizeof window;
        TRY(hushsum_link_fetch(&leader, &download->digest, at, window, piece));
        TRY(complete());
        TRY(hushsum_patch_push(&patch, window, piece));
    }
    return hushsum_patch_finish(&patch);
}

hushsum_result uplink_fetch_model(const uint8_t *round_bytes, size_t round_size, void *model,
                                  size_t size, hushsum_digest *held) {
    hushsum_round round;
    hushsum_download patch;
    TRY(hushsum_round_check(&round, round_bytes, round_size));
    if (memcmp(held, &round.model, sizeof *held) == 0) return HUSHSUM_OK;
    TRY(hushsum_patch_find(round_bytes, round_size, held, &patch));
    memset(held, 0, sizeof *held);
    const bool is_shorter = patch.size && patch.size < size;
    TRY(is_shorter ? apply(&patch, model, size) : uplink_fetch(&round.model, model, size));

    hushsum_hash hash;
    TRY(hushsum_hash_begin(&hash));
    TRY(hushsum_hash_push(&hash, model, size));
    return hushsum_hash_finish(&hash, held);
}

hushsum_result uplink_begin(void) { return hushsum_link_upload(&leader, window, sizeof window); }

int uplink_write(void *context, const uint8_t *bytes, size_t size) {
    (void)context;
    for (size_t taken; hushsum_link_write(&leader, bytes, size, &taken) == HUSHSUM_OK;) {
        if (taken == size) return 0;
        bytes += taken;
        size -= taken;
        if (step() != HUSHSUM_OK) break;
    }
    return 1;
}

hushsum_result uplink_end(void) {
    TRY(hushsum_link_end(&leader));
    return complete();
}
