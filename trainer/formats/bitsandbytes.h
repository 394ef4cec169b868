/* NF4 matrices as bitsandbytes saves them: the codes under the matrix's name, and the scales and
 * settings in tensors whose names go on from it. */
#ifndef VULKORA_FORMATS_BITSANDBYTES_H
#define VULKORA_FORMATS_BITSANDBYTES_H

#include "formats/safetensors.h"

typedef struct {
    size_t rows, cols;
    const stored_tensor *codes;
    const stored_tensor *scales; /* f32 or, with double quantization, bytes that index `table` */
    size_t block;                /* values to a scale: a multiple of NF4_BLOCK */

    const stored_tensor *table, *outer_scales; /* nullptr without double quantization */
    size_t outer_block;
    float offset;
} bnb_matrix;

/* Whether bitsandbytes packed the tensor in 4 bits. It may claim any type for the bytes. */
bool bnb_is_packed(const safetensors *files, const stored_tensor *tensor);

/* Checks the companions of `codes` and their sizes. */
status bnb_describe(const safetensors *files, const stored_tensor *codes, bnb_matrix *out,
                    error *err);

/* Writes a scale for each NF4_BLOCK values. */
void bnb_decode_scales(const bnb_matrix *self, float *out);

#endif
