/* Writes a prompt_shape as a template for Ollama, in Go's text/template language. */
#ifndef VULKORA_TEXT_MODELFILE_TEMPLATE_H
#define VULKORA_TEXT_MODELFILE_TEMPLATE_H

#include "base/buffer.h"
#include "text/modelfile_shape.h"

/* The template is printable ASCII, and no line of it ends in a quote, so it can stand between
 * triple quotes. With `thinks`, Ollama parts the answer from a leading <think> block. */
void go_template_write(const prompt_shape *shape, bool thinks, buffer *out);

#endif
