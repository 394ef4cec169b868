#include "kernels/allocation_count.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_long allocations;

long allocation_count(void)
{
    return allocations;
}

#ifdef ALLOCATOR_IS_SANITIZED

/* The sanitizer owns the allocator, and calls this for each allocation. */
void __sanitizer_malloc_hook([[maybe_unused]] const volatile void *memory,
                             [[maybe_unused]] size_t size)
{
    allocations++;
}

#else

/* A program's own definitions replace glibc's, which stay within reach by these names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return __libc_realloc(ptr, size);
}

void *memalign(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

#endif
