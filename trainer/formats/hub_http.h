/* Requests to the Hub, through libcurl. Redirects are followed here, one by one, so that the token
 * goes to the endpoint's own scheme, host and port and nowhere else. */
#ifndef VULKORA_FORMATS_HUB_HTTP_H
#define VULKORA_FORMATS_HUB_HTTP_H

#include "formats/hub_settings.h"

#include <stdint.h>

typedef struct hub_client hub_client;

/* `settings` must outlive the client. */
status hub_client_open(const hub_settings *settings, hub_client **out, error *err);
void hub_client_close(hub_client *client);

/* With neither `text` nor `file`, only the headers are asked for. */
typedef struct {
    const char *url;
    buffer *text;      /* is replaced by the body */
    FILE *file;        /* open for appending: the part that it lacks is asked for */
    int64_t file_size; /* of the whole file */
    const char *label; /* for the file's progress line */
    bool single_try;   /* otherwise a fault that may pass is retried */
} hub_request;

/* Text is empty, and the size is -1, where the server gave none. */
typedef struct {
    long code;
    char commit[64];
    char etag[128]; /* without its quotes */
    int64_t size;
    char error_code[64];  /* such as "GatedRepo" */
    char next_page[4096]; /* a URL */
} hub_reply;

/* Succeeds when a whole answer came, whatever its code. */
status hub_client_send(hub_client *client, const hub_request *request, hub_reply *reply,
                       error *err);

#endif
