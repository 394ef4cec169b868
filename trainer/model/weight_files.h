/* A model's tensors as its files hold them: safetensors, bitsandbytes' NF4 among them, or GGUF. */
#ifndef VULKORA_MODEL_WEIGHT_FILES_H
#define VULKORA_MODEL_WEIGHT_FILES_H

#include "model/held_matrix.h"
#include "model/source.h"
#include "model/tensors.h"

typedef struct weight_files weight_files;

/* Checks the name, type and shape of every tensor, and reads none. Both arguments outlive it. */
status weight_files_open(const model_source *source, const architecture *shape, weight_files **out,
                         error *err);
void weight_files_close(weight_files *self);

/* The shape that weight_files_read gives. A vector is one column. */
weight_shape weight_files_shape(const weight_files *self, tensor_id id);

/* The tensor, with its rows in Hugging Face's order. Of a tied pair, either may stand for both. */
status weight_files_read(const weight_files *self, tensor_id id, held_matrix *out, error *err);

/* "FILE: NAME", as the file names the tensor. */
error weight_files_place(const weight_files *self, tensor_id id);

/* Folds samples of every tensor into `hash`. */
uint64_t weight_files_fingerprint(const weight_files *self, uint64_t hash);

#endif
