#include "train/export/staging.h"

#include <string.h>
#include <unistd.h>

status staging_open(const char *target, staging *out, error *err)
{
    *out = (staging){.is_new = !path_is_folder(target)};
    size_t length = strlen(target);
    while (length > 1 && target[length - 1] == '/')
        length--;
    TRY(path_format(&out->target, err, "%.*s", (int)length, target));
    /* Beside a new target and inside an old one, so that renaming stays on one file system. */
    file_path folder;
    TRY(path_format(&folder, err, out->is_new ? "%s.%ld.partial" : "%s/export.%ld.partial",
                    out->target.text, (long)getpid()));
    TRY(path_remove(folder.text, err)); /* left by a killed process with this number */
    TRY(folder_create(folder.text, err));
    out->folder = folder;
    return OK;
}

static status move_file(const staging *self, const char *name, error *err)
{
    file_path from, to;
    TRY(path_format(&from, err, "%s/%s", self->folder.text, name));
    TRY(path_format(&to, err, "%s/%s", self->target.text, name));
    return path_replace(from.text, to.text, err);
}

status staging_commit(const staging *self, error *err)
{
    if (self->is_new && !path_is_folder(self->target.text))
        return path_replace(self->folder.text, self->target.text, err);
    arena pool = {};
    char **names = nullptr;
    size_t count = 0;
    status st = folder_list(self->folder.text, &pool, &names, &count, err);
    for (size_t i = 0; st == OK && i < count; i++)
        st = move_file(self, names[i], err);
    arena_free(&pool);
    return st;
}

void staging_close(staging *self)
{
    if (*self->folder.text)
        path_remove(self->folder.text, &(error){});
}
