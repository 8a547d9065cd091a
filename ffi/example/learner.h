/* The part of the firmware that is the same with and without an operating system. */
#ifndef LEARNER_H
#define LEARNER_H

#include "hushsum.h"

#define PACKET_SIZE 180

/* Null, once it has said why, if the client cannot start. */
hushsum_client *learner_start(const hushsum_keys *keys, uint32_t boot);

/* Does what an event asks of the model. Packets and sleep are the caller's. */
void learner_handle(const hushsum_event *event);

#endif
