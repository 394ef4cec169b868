/* How fast each device has trained, kept in the cache, so that a run's time can be estimated. */
#ifndef VULKORA_APP_SPEEDS_H
#define VULKORA_APP_SPEEDS_H

#include "app/job.h"

/* Both take a planned job, and move its training batches to another step. */

/* Notes the mean time of the job's steps. A failure to save it is of no consequence. */
void speeds_record(job *self, double seconds_per_step);

/* The seconds that all of the job's training steps should take; 0 if its device was never timed. */
double speeds_estimate(job *self);

#endif
