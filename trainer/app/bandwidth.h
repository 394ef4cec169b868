/* How fast the CPU can read memory: the ceiling for decoding, which reads every weight once. */
#ifndef VULKORA_APP_BANDWIDTH_H
#define VULKORA_APP_BANDWIDTH_H

#include "base/error.h"

/* The best of a few reads of 512 MiB, in bytes a second. */
status bandwidth_measure(int threads, double *out, error *err);

#endif
