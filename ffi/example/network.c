#include "network.h"

#include <math.h>

/* The pixels, from 0 to 16, and then the digit. */
static const uint8_t digits[][PIXELS + 1] = {
#include "digits.inc"
};

uint32_t network_examples(void) { return sizeof digits / sizeof digits[0]; }

static void layer(float *out, int outs, const float *weight, const float *bias, const float *in,
                  int ins) {
    for (int o = 0; o < outs; o++) {
        out[o] = bias[o];
        for (int i = 0; i < ins; i++) out[o] += weight[o * ins + i] * in[i];
    }
}

static void descend(float *weight, float *bias, const float *slope, int outs, const float *in,
                    int ins, float rate) {
    for (int o = 0; o < outs; o++) {
        const float step = rate * slope[o];
        bias[o] -= step;
        for (int i = 0; i < ins; i++) weight[o * ins + i] -= step * in[i];
    }
}

/* Turns scores into the slope of their cross-entropy, and returns that loss. */
static float cross_entropy(float *scores, int label) {
    float top = scores[0], total = 0;
    for (int c = 1; c < CLASSES; c++) top = fmaxf(top, scores[c]);
    const float margin = top - scores[label];
    for (int c = 0; c < CLASSES; c++) total += scores[c] = expf(scores[c] - top);
    for (int c = 0; c < CLASSES; c++) scores[c] = scores[c] / total - (float)(c == label);
    return logf(total) + margin;
}

static float learn(network *net, const uint8_t *digit, float rate) {
    float pixels[PIXELS], hidden[HIDDEN], scores[CLASSES], slope[HIDDEN] = {0};
    for (int p = 0; p < PIXELS; p++) pixels[p] = (float)digit[p] / 16;
    layer(hidden, HIDDEN, net->hidden_weight, net->hidden_bias, pixels, PIXELS);
    for (int h = 0; h < HIDDEN; h++) hidden[h] = fmaxf(hidden[h], 0);
    layer(scores, CLASSES, net->output_weight, net->output_bias, hidden, HIDDEN);

    const float loss = cross_entropy(scores, digit[PIXELS]);
    for (int h = 0; h < HIDDEN; h++) {
        for (int c = 0; c < CLASSES && hidden[h] > 0; c++) {
            slope[h] += scores[c] * net->output_weight[c * HIDDEN + h];
        }
    }
    descend(net->output_weight, net->output_bias, scores, CLASSES, hidden, HIDDEN, rate);
    descend(net->hidden_weight, net->hidden_bias, slope, HIDDEN, pixels, PIXELS, rate);
    return loss;
}

float network_train(network *net, float rate) {
    float loss = 0;
    for (uint32_t i = 0; i < network_examples(); i++) loss += learn(net, digits[i], rate);
    return loss / (float)network_examples();
}
