/* Runs the client against the probe's leader, which has the fixture's task and round. */
#ifndef TURN_H
#define TURN_H

#include "fixture.h"

#define PACKET 180
#define ARENA(task_size) ((task_size) + 121 + 217 + 6 + 336 + 48 + 3 * PACKET)

/* See probe/src/client.rs. */
typedef struct {
    hushsum_keys keys;
    uint8_t new_key;
    const uint8_t *task;
    size_t task_size;
    const uint8_t *round;
    size_t round_size, model_size, packet_size;
} leader;

int probe_aes(const uint8_t *key, uint8_t *blocks);
int probe_x25519(uint8_t *product, const uint8_t *secret, const uint8_t *point);
int sha256_engine(const uint8_t *bytes, size_t size, uint8_t *digest);

extern hushsum_client client;
extern leader the_leader;

/* Has the round name the leader's model, whose tensors are "first" and "second", of f32. */
hushsum_config prepare_client(fixture *device);

/* Does the packets and leaves the rest to `handle`, until the client sleeps. */
hushsum_event run_turn(void (*handle)(const hushsum_event *));

/* If set, these are called just before and after each of its calls of the client. */
extern void (*before_call)(void), (*after_call)(void);

/* Runs once the client has taken a chunk of a download. */
extern void (*after_chunk)(void);

#endif
