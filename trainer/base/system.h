/* The machine: its clock, its processors and its memory. */
#ifndef VULKORA_BASE_SYSTEM_H
#define VULKORA_BASE_SYSTEM_H

#include <stddef.h>
#include <stdio.h>

/* A monotonic clock with an arbitrary origin. */
double clock_seconds(void);

bool stream_is_terminal(FILE *stream);

/* The processors this process may use, within its affinity and its container's quota. */
int system_default_threads(void);

/* The memory that could be had without swapping, within the container's limit. */
size_t system_available_bytes(void);

/* The most memory that this process has held so far. */
size_t system_peak_resident_bytes(void);

/* From now on, Ctrl-C and SIGTERM only make interrupt_requested true. Another, a second or more
 * later, ends the process. */
void interrupts_defer(void);
void interrupts_restore(void);
bool interrupt_requested(void);

/* Zeroed, page-aligned memory for large arrays, or nullptr. Pages cost nothing until touched. */
void *pages_alloc(size_t size);
void pages_free(void *pages, size_t size);

#endif
