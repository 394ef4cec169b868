#include "formats/hub_cache.h"

#include "base/log.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

constexpr size_t HASH_CHUNK = 16 * MIB;

bool hub_is_hash(const char *text, size_t length)
{
    return strspn(text, "0123456789abcdef") == length && !text[length];
}

status hub_cache_prepare(const char *path, error *err)
{
    file_path parent;
    TRY(path_format(&parent, err, "%s", path));
    return folder_create(dirname(parent.text), err);
}

status hub_cache_lock(const char *path, int *descriptor, error *err)
{
    TRY(hub_cache_prepare(path, err));
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (*descriptor < 0)
        return error_set(err, ERR_IO, "cannot write %s: %s", path, strerror(errno));
    /* Where a file system has no locks, the hash still catches two writers. */
    if (flock(*descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        log_note("Waiting for another program that is downloading the same file");
        if (flock(*descriptor, LOCK_EX) != 0) {
            error_write(err, "cannot lock %s: %s", path, strerror(errno));
            close(*descriptor);
            return ERR_IO;
        }
    }
    return OK;
}

/* Writes the hash in hexadecimal. Git's is the SHA-1 of "blob SIZE", a NUL and the contents. */
static bool hash_file(const mapped_file *file, bool as_git_blob, char *hexadecimal)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good =
        context && EVP_DigestInit_ex(context, as_git_blob ? EVP_sha1() : EVP_sha256(), nullptr);
    if (good && as_git_blob) {
        char header[32];
        snprintf(header, sizeof header, "blob %zu", file->size);
        good = EVP_DigestUpdate(context, header, strlen(header) + 1);
    }
    for (size_t done = 0; good && done < file->size; done += HASH_CHUNK) {
        const size_t size = MIN(file->size - done, HASH_CHUNK);
        good = EVP_DigestUpdate(context, file->data + done, size);
        file_release_pages(file->data + done, size);
    }
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    good = good && EVP_DigestFinal_ex(context, hash, &length);
    for (size_t i = 0; i < length; i++)
        snprintf(hexadecimal + 2 * i, sizeof "ff", "%02x", hash[i]);
    EVP_MD_CTX_free(context);
    return good;
}

status hub_cache_verify(const char *path, const char *etag, bool *matches, error *err)
{
    *matches = true;
    const bool as_git_blob = hub_is_hash(etag, SHA1_DIGITS);
    if (!as_git_blob && !hub_is_hash(etag, SHA256_DIGITS)) {
        log_warning("the server gives no hash for %s, so only its size is checked", path);
        return OK;
    }
    mapped_file file;
    TRY(file_map(path, &file, err));
    char hash[2 * EVP_MAX_MD_SIZE + 1] = "";
    const bool hashed = hash_file(&file, as_git_blob, hash);
    file_unmap(&file);
    *matches = strcmp(hash, etag) == 0;
    return hashed ? OK : error_set(err, ERR_INTERNAL, "libcrypto cannot hash %s", path);
}

status hub_cache_link(const char *link, const char *name, const char *blob, const char *etag,
                      error *err)
{
    TRY(hub_cache_prepare(link, err));
    if (path_is_file(link))
        return OK;
    buffer target = {};
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        buffer_append_text(&target, "../");
    buffer_format(&target, "../../blobs/%s", etag);
    unlink(link); /* it may be there, and lead nowhere */
    const bool linked = !target.failed && symlink(target.data, link) == 0;
    buffer_free(&target);
    /* On a file system without links, the snapshot holds the file itself. */
    return linked ? OK : path_replace(blob, link, err);
}
