/* How threads share a run. Every thread walks the same ops, and each op is a series of phases:
 *
 *   for (int task; next_task(self, count, &task);)
 *       ...
 *
 * A phase ends when its tasks are done, not when all threads have arrived, so a thread that has
 * lost its core holds up nobody unless it holds a task. Such a thread passes through old phases
 * later: outside a task, no thread may touch tensors or scratch memory. */
#ifndef VULKORA_KERNELS_TEAM_H
#define VULKORA_KERNELS_TEAM_H

#include <stdatomic.h>

/* Tasks are numbered through all phases. Zero both counts before a run. */
typedef struct {
    alignas(64) atomic_long claimed;
    alignas(64) atomic_long finished;
} task_counts;

/* One thread's place in the run. */
typedef struct {
    task_counts *counts;
    long phase_start;
    bool holds_task;
} team_member;

/* Finishes the caller's last task, and hands out the phase's next, in rising order. Returns false
 * once all `count` are finished. */
bool team_next_task(team_member *self, int count, int *task);

/* Waits for another task to raise the counter. */
void team_wait_for(atomic_long *counter, long value);

#endif
