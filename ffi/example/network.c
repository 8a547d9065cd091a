#include "network.h"

#include <math.h>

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
    for (int c = 1; c < SPEAKERS; c++) top = fmaxf(top, scores[c]);
    const float margin = top - scores[label];
    for (int c = 0; c < SPEAKERS; c++) total += scores[c] = expf(scores[c] - top);
    for (int c = 0; c < SPEAKERS; c++) scores[c] = scores[c] / total - (float)(c == label);
    return logf(total) + margin;
}

typedef struct {
    float features[FEATURES], hidden[HIDDEN], scores[SPEAKERS];
} activations;

static void forward(activations *of, const network *net, const recording *heard) {
    for (int f = 0; f < FEATURES; f++) of->features[f] = (float)heard->features[f] / 32;
    layer(of->hidden, HIDDEN, net->hidden_weight, net->hidden_bias, of->features, FEATURES);
    for (int h = 0; h < HIDDEN; h++) of->hidden[h] = fmaxf(of->hidden[h], 0);
    layer(of->scores, SPEAKERS, net->output_weight, net->output_bias, of->hidden, HIDDEN);
}

static float learn(network *net, const recording *heard, float rate) {
    activations of;
    float slope[HIDDEN] = {0};
    forward(&of, net, heard);
    const float loss = cross_entropy(of.scores, heard->speaker);
    for (int h = 0; h < HIDDEN; h++) {
        for (int c = 0; c < SPEAKERS && of.hidden[h] > 0; c++) {
            slope[h] += of.scores[c] * net->output_weight[c * HIDDEN + h];
        }
    }
    descend(net->output_weight, net->output_bias, of.scores, SPEAKERS, of.hidden, HIDDEN, rate);
    descend(net->hidden_weight, net->hidden_bias, slope, HIDDEN, of.features, FEATURES, rate);
    return loss;
}

float network_train(network *net, const recording *recordings, size_t count, float rate) {
    float loss = 0;
    for (size_t i = 0; i < count; i++) loss += learn(net, &recordings[i], rate);
    return loss / (float)count;
}

int network_guess(const network *net, const recording *heard) {
    activations of;
    int best = 0;
    forward(&of, net, heard);
    for (int c = 1; c < SPEAKERS; c++) best = of.scores[c] > of.scores[best] ? c : best;
    return best;
}
