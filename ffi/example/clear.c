/* The same training with plain FedAvg on this machine. It fails unless the model that the devices
 * hold is within one point of that, on recordings that none of them has. Its arguments are the
 * rounds, the learning rate and the devices' folders. */
#include <stdio.h>
#include <stdlib.h>

#include "network.h"

enum { MOST_RECORDINGS = 400, VALUES = sizeof(network) / sizeof(float) };

static recording recordings[MOST_RECORDINGS];

typedef union {
    network net;
    float values[VALUES];
} model;

static size_t read_file(const char *folder, const char *name, void *items, size_t size,
                        size_t most) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    const size_t count = file ? fread(items, size, most, file) : 0;
    if (count == 0) perror(path), exit(1);
    fclose(file);
    return count;
}

static double accuracy(const model *of) {
    const size_t count =
        read_file(".", "recordings.bin", recordings, sizeof(recording), MOST_RECORDINGS);
    int right = 0;
    for (size_t i = 0; i < count; i++)
        right += network_guess(&of->net, &recordings[i]) == recordings[i].speaker;
    return 100.0 * right / (double)count;
}

int main(int count, char **arguments) {
    model clear, held;
    if (count < 4) return 2;
    read_file(".", "first.bin", &clear, sizeof clear, 1);
    read_file(".", "last.bin", &held, sizeof held, 1);
    const double before = accuracy(&clear);
    for (int round = 0; round < atoi(arguments[1]); round++) {
        double sum[VALUES] = {0}, weight = 0;
        for (int device = 3; device < count; device++) {
            model trained = clear;
            const size_t own = read_file(arguments[device], "recordings.bin", recordings,
                                         sizeof(recording), MOST_RECORDINGS);
            network_train(&trained.net, recordings, own, (float)atof(arguments[2]));
            for (int i = 0; i < VALUES; i++) sum[i] += (double)own * trained.values[i];
            weight += (double)own;
        }
        for (int i = 0; i < VALUES; i++) clear.values[i] = (float)(sum[i] / weight);
    }
    printf("speakers told right: %.1f%% at the start, %.1f%% by the devices' model, %.1f%% in the "
           "clear\n",
           before, accuracy(&held), accuracy(&clear));
    return accuracy(&held) < accuracy(&clear) - 1 || accuracy(&held) < 85;
}
