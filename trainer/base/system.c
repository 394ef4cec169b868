#include "base/system.h"

#include "base/numbers.h"

#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool stream_is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}

/* Reads up to two numbers after `label` in one of the kernel's files; what is absent gives 0. */
static void read_numbers(const char *path, const char *label, size_t numbers[2])
{
    numbers[0] = numbers[1] = 0;
    FILE *file = fopen(path, "r");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0) {
            char *rest;
            numbers[0] = strtoull(line + strlen(label), &rest, 10);
            numbers[1] = strtoull(rest, nullptr, 10);
            break;
        }
    }
    fclose(file);
}

int system_default_threads(void)
{
    size_t threads = (size_t)omp_get_num_procs(), quota[2];
    read_numbers("/sys/fs/cgroup/cpu.max", "", quota);
    if (quota[0] > 0 && quota[1] > 0)
        threads = MIN(threads, DIVIDE_UP(quota[0], quota[1]));
    return (int)threads;
}

size_t system_available_bytes(void)
{
    size_t kibibytes[2], limit[2];
    read_numbers("/proc/meminfo", "MemAvailable:", kibibytes);
    read_numbers("/sys/fs/cgroup/memory.max", "", limit);
    const size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t available = kibibytes[0] > 0 ? kibibytes[0] * 1024 : installed;
    return limit[0] > 0 ? MIN(available, limit[0]) : available;
}

size_t system_peak_resident_bytes(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (size_t)usage.ru_maxrss * 1024 : 0;
}

static const int deferred_signals[] = {SIGINT, SIGTERM};
static struct sigaction earlier_actions[COUNT_OF(deferred_signals)];
static volatile sig_atomic_t interrupted;

/* `timeout` and job schedulers signal both a process and its group, so a repeat that comes at once
 * is the same request. */
static void note_interrupt(int signal_number)
{
    static const char notice[] =
        "\nSaving after this step; press Ctrl-C again to quit without that\n";
    static _Atomic double first_time;
    if (!interrupted) {
        first_time = clock_seconds();
        interrupted = 1;
        const ssize_t written = write(STDERR_FILENO, notice, sizeof notice - 1);
        (void)written;
    } else if (clock_seconds() > first_time + 1) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

void interrupts_defer(void)
{
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};
    interrupted = 0;
    for (size_t i = 0; i < COUNT_OF(deferred_signals); i++)
        sigaction(deferred_signals[i], &action, &earlier_actions[i]);
}

void interrupts_restore(void)
{
    for (size_t i = 0; i < COUNT_OF(deferred_signals); i++)
        sigaction(deferred_signals[i], &earlier_actions[i], nullptr);
}

bool interrupt_requested(void)
{
    return interrupted;
}

void *pages_alloc(size_t size)
{
    size = MAX(size, 1);
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(pages, size, MADV_HUGEPAGE); /* matmuls stride through more pages than a TLB holds */
#endif
    return pages;
}

void pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, MAX(size, 1));
}
