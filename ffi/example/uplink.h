/* Blocking calls on top of hushsum_link. A poll comes first. */
#ifndef UPLINK_H
#define UPLINK_H

#include "hushsum.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const hushsum_result tried = (call);                                                       \
        if (tried != HUSHSUM_OK) return tried;                                                     \
    } while (0)

#ifdef __cplusplus
extern "C" {
#endif

hushsum_result uplink_poll(const hushsum_keys *keys, const hushsum_layout *layout,
                           hushsum_news *news);
hushsum_result uplink_fetch(const hushsum_digest *digest, void *buffer, size_t size);

/* Makes `model` that of a round, with as few bytes as will do. `held` is its digest, before and
 * after: zeros at first, and whenever anything else has changed the model. */
hushsum_result uplink_fetch_model(const uint8_t *round_bytes, size_t round_size, void *model,
                                  size_t size, hushsum_digest *held);

/* Call these before and after a report whose `write` is uplink_write. */
hushsum_result uplink_begin(void);
int uplink_write(void *context, const uint8_t *bytes, size_t size);
hushsum_result uplink_end(void);

#ifdef __cplusplus
}
#endif

#endif
