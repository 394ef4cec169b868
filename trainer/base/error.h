/* How library code reports failure: it returns a status and describes the cause in an error. */
#ifndef VULKORA_BASE_ERROR_H
#define VULKORA_BASE_ERROR_H

typedef enum {
    OK = 0,
    ERR_USAGE,       /* the command line is wrong */
    ERR_INPUT,       /* a file or a setting is wrong */
    ERR_UNSUPPORTED, /* valid, but beyond what this program does */
    ERR_IO,
    ERR_MEMORY,
    ERR_DEVICE,
    ERR_NUMERIC, /* the mathematics diverged, or a check of it failed */
    ERR_INTERNAL,
} status;

/* The message is for users: it names the file, the place and the remedy. */
typedef struct {
    char message[1024];
} error;

[[gnu::format(printf, 2, 3)]]
void error_write(error *err, const char *format, ...);

[[gnu::format(printf, 2, 3)]]
void error_prepend(error *err, const char *format, ...);

/* Sets the message and yields `code`. A macro, so that analysers see the value. */
#define error_set(err, code, ...) (error_write(err, __VA_ARGS__), (code))

/* Puts "CONTEXT: " before the message and yields `code`. */
#define error_context(err, code, ...) (error_prepend(err, __VA_ARGS__), (code))

#define error_memory(err, doing) error_set(err, ERR_MEMORY, "out of memory while %s", doing)

/* Returns from the calling function when `call` fails. */
#define TRY(call)                    \
    do {                             \
        const status tried = (call); \
        if (tried != OK)             \
            return tried;            \
    } while (0)

#endif
