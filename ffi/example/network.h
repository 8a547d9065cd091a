/* A 60-12-9 network that tells nine speakers apart. It knows nothing of hushsum. */
#ifndef NETWORK_H
#define NETWORK_H

#include <stddef.h>
#include <stdint.h>

enum { FEATURES = 60, HIDDEN = 12, SPEAKERS = 9 };

/* Twelve cepstral coefficients at five moments of a spoken "ae", in steps of 1/32. */
typedef struct {
    int8_t features[FEATURES];
    uint8_t speaker;
} recording;

/* Sorted by name, as a model's file has them. */
typedef struct {
    float hidden_bias[HIDDEN];
    float hidden_weight[HIDDEN * FEATURES];
    float output_bias[SPEAKERS];
    float output_weight[SPEAKERS * HIDDEN];
} network;

/* One pass of stochastic gradient descent. Returns the mean loss along the way. */
float network_train(network *net, const recording *recordings, size_t count, float rate);

/* Who it thinks is speaking. */
int network_guess(const network *net, const recording *heard);

#endif
