/* GGUF files: a mapped reader, for one file or the parts of a split model, and a writer. */
#ifndef VULKORA_FORMATS_GGUF_H
#define VULKORA_FORMATS_GGUF_H

#include "base/error.h"
#include "ops/weight.h"

#include <jansson.h>
#include <stddef.h>
#include <stdio.h>

/* A vector has one row. Tensors of more dimensions count all but the fastest as rows. */
typedef struct {
    const char *name;
    weight_format format; /* a float or a block format */
    int dims;
    size_t rows, cols;

    const void *data; /* in the mapped file; the writer needs none of these three */
    size_t bytes;
    const char *file;
} gguf_tensor;

/* Any thread may use an open reader. */
typedef struct gguf gguf;

/* Given any part of a split model, "NAME-00001-of-00003.gguf", opens them all. Every header is
 * checked in full, so each tensor has a supported type and lies within its file. */
status gguf_open(const char *path, gguf **out, error *err);
void gguf_close(gguf *self);

/* The keys and values as one object. Strings keep their bytes, valid UTF-8 or not, and a number
 * that is not finite is null. It lasts until gguf_close. */
const json_t *gguf_metadata(const gguf *self);

/* nullptr when there is no such tensor. */
const gguf_tensor *gguf_find(const gguf *self, const char *name);

/* The tensors, sorted bytewise by name. */
size_t gguf_count(const gguf *self);
const gguf_tensor *gguf_at(const gguf *self, size_t index);

/* Writes all that comes before the tensors' data, which the caller then writes in the same order,
 * each followed by gguf_write_padding. Integers become u32, or i32 in arrays; reals become f32. */
void gguf_write_header(FILE *stream, const json_t *metadata, const gguf_tensor *tensors,
                       size_t count);
void gguf_write_padding(FILE *stream, size_t written);

#endif
