/* Checks the device's decoder of block formats against the host's, value by value. It has no rival
 * to fall back on and takes moments, so it is checked at every start and nothing is cached. */
#ifndef VULKORA_VULKAN_DECODER_CHECK_H
#define VULKORA_VULKAN_DECODER_CHECK_H

#include "vulkan/engine.h"

/* Each format that the prepared program's weights have. */
status decoders_check(const engine *parent, error *err);

#endif
