/* The environment variables of huggingface_hub, with its defaults. */
#ifndef VULKORA_FORMATS_HUB_SETTINGS_H
#define VULKORA_FORMATS_HUB_SETTINGS_H

#include "base/file.h"

typedef struct {
    file_path cache;
    file_path endpoint; /* with no slash at its end */
    char token[4096];   /* empty when there is none */
    bool offline;
    const char *certificate_file, *certificate_folder; /* nullptr for the system's */
    long query_timeout, download_timeout;              /* the seconds that a server may be silent */
} hub_settings;

status hub_settings_read(hub_settings *out, error *err);

#endif
