/* Scores a few rows one layer at a time, so that a model of any size needs little memory: one
 * layer's weights, the head with the last, and the rows' residual streams. */
#ifndef VULKORA_TRAIN_LAYERWISE_H
#define VULKORA_TRAIN_LAYERWISE_H

#include "model/model.h"

typedef struct {
    const weight_store *weights;
    const peft_adapter *adapter; /* may be nullptr */
    batch_source *rows;
    size_t tokens; /* in one epoch of `rows` */
    /* Called for each layer. The back end must compute in place, with no repeats. */
    status (*open_device)(const void *context, backend **out, error *err);
    const void *context;
} layerwise_request;

/* Mean losses over one epoch. `without`, the loss with no adapter, may be nullptr. Ctrl-C, if it is
 * deferred, makes this fail. */
status layerwise_score(const layerwise_request *request, double *without, double *with, error *err);

#endif
