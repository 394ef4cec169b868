/* Counts the heap allocations of the whole process, its libraries included. */
#ifndef VULKORA_TESTS_ALLOCATION_COUNT_H
#define VULKORA_TESTS_ALLOCATION_COUNT_H

long allocation_count(void);

#endif
