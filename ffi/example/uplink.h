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

/* Call these before and after a report whose `write` is uplink_write. */
hushsum_result uplink_begin(void);
int uplink_write(void *context, const uint8_t *bytes, size_t size);
hushsum_result uplink_end(void);

#ifdef __cplusplus
}
#endif

#endif
