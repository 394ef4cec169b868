/* Learns a template's habits by rendering a few small conversations. */
#ifndef VULKORA_DATASETS_CHAT_PROBE_H
#define VULKORA_DATASETS_CHAT_PROBE_H

#include "datasets/chat_format.h"

/* Fills in the rest of a format that has its template. */
status chat_format_probe(chat_format *self, const data_settings *settings, const tokenizer *tokens,
                         error *err);

#endif
