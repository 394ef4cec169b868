/* A stand-in for the Hub, on loopback. As on the real one, small files are behind a relative
 * redirect, large ones behind a redirect to another server, and lists come in pages. */
#ifndef VULKORA_TESTS_MOCK_HUB_H
#define VULKORA_TESTS_MOCK_HUB_H

#include <stddef.h>

#define MOCK_COMMIT "0123456789abcdef0123456789abcdef01234567"

/* Set and read these between requests. */
typedef struct {
    const char *commit;         /* of every branch */
    const char *required_token; /* makes every repository gated */
    const char *forged_etag;
    const char *forged_redirect; /* replaces the one to a large file */
    bool hang_up;                /* answer nothing */
    int server_errors;           /* answer this many requests with 503 */
    size_t cut_after;            /* break off each large file's body after this many bytes */
    int bodies_allowed;          /* if positive: after this many large bodies, hang up */
    bool ignore_ranges, corrupt;

    int requests, tokens_at_hub, tokens_at_storage;
    size_t large_bytes_sent;
} mock_hub_state;

extern mock_hub_state mock_hub;

/* Starts the servers if need be, forgets all files and state, and points the HF_* variables at them
 * and at a new, empty cache. */
void mock_hub_reset(void);

/* `repo` is "owner/name" or "datasets/owner/name". The pointers must last until the next reset. */
void mock_hub_add(const char *repo, const char *name, const void *bytes, size_t size, bool large);

#endif
