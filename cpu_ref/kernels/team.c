#include "kernels/team.h"

#include <sched.h>

constexpr int SPINS_BEFORE_YIELDING = 200; /* some microseconds */

void team_wait_for(atomic_long *counter, long value)
{
    for (long spins = 0; atomic_load_explicit(counter, memory_order_acquire) < value; spins++) {
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

bool team_next_task(team_member *self, int count, int *task)
{
    task_counts *counts = self->counts;
    if (self->holds_task)
        atomic_fetch_add_explicit(&counts->finished, 1, memory_order_release);

    const long phase_end = self->phase_start + count;
    long next = atomic_load(&counts->claimed);
    while (next < phase_end && !atomic_compare_exchange_weak(&counts->claimed, &next, next + 1))
        continue;
    self->holds_task = next < phase_end;
    if (self->holds_task) {
        *task = (int)(next - self->phase_start);
        return true;
    }
    team_wait_for(&counts->finished, phase_end);
    self->phase_start = phase_end;
    return false;
}
