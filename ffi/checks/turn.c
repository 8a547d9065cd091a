#include "turn.h"

#include <string.h>

size_t probe_serve(const leader *of, const uint8_t *request, size_t size, uint8_t packets[512]);

void probe_failed(void) { CHECK(!"the probe has not panicked"); }

static void nothing(void) {}

hushsum_client client;
leader the_leader;
void (*before_call)(void) = nothing, (*after_call)(void) = nothing;
void (*after_chunk)(void) = nothing;

int sha256_engine(const uint8_t *bytes, size_t size, uint8_t *digest) {
    static hushsum_hash hash;
    static bool has_begun;
    if (!has_begun) OK(hushsum_hash_begin(&hash));
    OK(hushsum_hash_push(&hash, bytes, size));
    has_begun = !digest;
    if (digest) OK(hushsum_hash_finish(&hash, (hushsum_digest *)digest));
    return 0;
}

hushsum_config prepare_client(fixture *device) {
    static const uint8_t names[] = "\4first\0\4second";
    static hushsum_spec spec;
    spec = (hushsum_spec){&device->layout, names, sizeof names, device->task, device->task_size};
    const size_t values = device->tensors[0].len + device->tensors[1].len;
    for (size_t i = 0; i < values; i++) sha256_engine((const uint8_t *)"<<<<", 4, NULL);
    sha256_engine(NULL, 0, &device->round[5]);
    the_leader =
        (leader){device->keys,       0,          device->task, device->task_size, device->round,
                 device->round_size, 4 * values, PACKET};
    return (hushsum_config){
        .keys = &device->keys, .spec = &spec, .packet_size = PACKET, .burst = 2};
}

hushsum_event run_turn(void (*handle)(const hushsum_event *)) {
    static uint8_t packets[512];
    size_t at = 0, end = 0, longest = PACKET;
    for (uint32_t now = 0;;) {
        before_call();
        const hushsum_event event = hushsum_client_next(&client, now);
        after_call();
        if (event.kind == HUSHSUM_SLEEP) return event;
        if (event.kind == HUSHSUM_SEND) {
            longest = event.data[0] == 0x26 ? 51 : PACKET;
            at = 0, end = probe_serve(&the_leader, event.data, event.size, packets);
        } else if (event.kind == HUSHSUM_WAIT) {
            const size_t size = end - at < longest ? end - at : longest;
            before_call();
            hushsum_client_receive(&client, &packets[at], size, now);
            after_call();
            if (size && packets[at] == 0x30) after_chunk();
            at += size, now += size ? 1 : event.millis;
        } else {
            before_call();
            handle(&event);
            after_call();
        }
    }
}
