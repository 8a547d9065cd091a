/* A 64-12-10 network that reads digits of 8 by 8 pixels. It knows nothing of hushsum. */
#ifndef NETWORK_H
#define NETWORK_H

#include <stdint.h>

enum { PIXELS = 64, HIDDEN = 12, CLASSES = 10 };

/* In the layout's order, so that the published model is these very bytes. */
typedef struct {
    float hidden_bias[HIDDEN];
    float hidden_weight[HIDDEN * PIXELS];
    float output_bias[CLASSES];
    float output_weight[CLASSES * HIDDEN];
} network;

/* How many digits this device has. */
uint32_t network_examples(void);

/* One pass of stochastic gradient descent over them. Returns the mean loss along the way. */
float network_train(network *net, float rate);

#endif
