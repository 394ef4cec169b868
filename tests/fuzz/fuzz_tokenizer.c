/* Any bytes as text for the tiny tokenizer: invalid UTF-8 is refused, and anything else gives
 * tokens whose spans cover it in order. */
#include "text/tokenizer.h"
#include "text/utf8.h"

#include <stdlib.h>

static bool spans_cover(const token_list *tokens, size_t size)
{
    token_span last = {0, 0};
    for (size_t i = 0; i < tokens->count; last = tokens->spans[i++]) {
        const token_span span = tokens->spans[i];
        if (span.start < last.start || span.start > last.end || span.end < last.end)
            return false;
    }
    return last.end == size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static tokenizer *opened;
    static token_encoder *encoder;
    error err;
    if (!opened &&
        (tokenizer_open(files_in_folder(FIXTURES "/models/qwen3"), nullptr, &opened, &err) != OK ||
         token_encoder_create(opened, &encoder, &err) != OK))
        abort();
    const char *text = (const char *)data;
    token_list tokens;
    const bool encoded = token_encode(encoder, text, size, ENCODE_SPANS, &tokens, &err) == OK;
    if (encoded ? !spans_cover(&tokens, size) : utf8_valid_length(text, size) == size)
        abort();
    return 0;
}
