/* An export is written and checked in a folder of its own, and takes its place only when whole. */
#ifndef VULKORA_TRAIN_EXPORT_STAGING_H
#define VULKORA_TRAIN_EXPORT_STAGING_H

#include "base/file.h"

typedef struct {
    file_path folder; /* where to write; empty until it is made */
    file_path target; /* the folder that gets its files */
    bool is_new;      /* the target is made by renaming `folder` */
} staging;

/* For files that go into `target`, which need not exist yet. Close `out` whatever the status. */
status staging_open(const char *target, staging *out, error *err);

/* Moves the files into the target, over those of the same names. */
status staging_commit(const staging *self, error *err);

/* Removes what was not committed. */
void staging_close(staging *self);

#endif
