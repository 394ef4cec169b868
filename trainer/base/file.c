#include "base/file.h"

#include "base/numbers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define io_error(err, verb, path) \
    error_set(err, ERR_IO, "cannot %s %s: %s", verb, path, strerror(errno))

status path_format(file_path *out, error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(out->text, sizeof out->text, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= sizeof out->text)
        return error_set(err, ERR_INPUT, "the path %.80s... is longer than %zu bytes", out->text,
                         sizeof out->text - 1);
    return OK;
}

status path_absolute(const char *path, file_path *out, error *err)
{
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return io_error(err, "find", path);
    return path_format(out, err, "%s", resolved);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

status path_parent(const char *path, file_path *out, error *err)
{
    const int length = (int)(path_name(path) - path);
    return length > 0 ? path_format(out, err, "%.*s", MAX(length - 1, 1), path)
                      : path_format(out, err, ".");
}

bool path_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool folder_has_file(const char *folder, const char *name)
{
    file_path path;
    return path_format(&path, &(error){}, "%s/%s", folder, name) == OK && path_is_file(path.text);
}

bool path_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_has_suffix(const char *path, const char *suffix)
{
    const size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(path + length - suffix_length, suffix) == 0;
}

status folder_create(const char *path, error *err)
{
    file_path prefix;
    TRY(path_format(&prefix, err, "%s/", path));
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix.text, 0777) != 0) {
            const int cause = errno == EEXIST ? ENOTDIR : errno;
            if (!path_is_folder(prefix.text)) {
                errno = cause;
                return io_error(err, "create the folder", prefix.text);
            }
        }
        *slash = '/';
    }
    return OK;
}

static int is_real_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

status folder_list(const char *path, arena *pool, char ***names, size_t *count, error *err)
{
    struct dirent **entries;
    const int found = scandir(path, &entries, is_real_entry, compare_entries);
    if (found < 0)
        return io_error(err, "list", path);
    char **list = arena_alloc(pool, (size_t)found, sizeof *list);
    bool complete = list != nullptr;
    for (int i = 0; i < found; i++) {
        if (complete) {
            list[i] = arena_format(pool, "%s", entries[i]->d_name);
            complete = list[i] != nullptr;
        }
        free(entries[i]);
    }
    free(entries);
    *names = list;
    *count = complete ? (size_t)found : 0;
    return complete ? OK : error_memory(err, "listing a folder");
}

status path_remove(const char *path, error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return errno == ENOENT ? OK : io_error(err, "remove", path);
    if (S_ISDIR(info.st_mode)) {
        arena pool = {};
        char **names;
        size_t count = 0;
        status st = folder_list(path, &pool, &names, &count, err);
        for (size_t i = 0; st == OK && i < count; i++) {
            file_path child;
            st = path_format(&child, err, "%s/%s", path, names[i]);
            if (st == OK)
                st = path_remove(child.text, err);
        }
        arena_free(&pool);
        TRY(st);
    }
    return remove(path) == 0 ? OK : io_error(err, "remove", path);
}

status path_replace(const char *from, const char *to, error *err)
{
    file_path parent;
    TRY(path_format(&parent, err, "%s", to));
    if (rename(from, to) != 0)
        return io_error(err, "write", to);
    /* Some file systems cannot sync a folder; the rename has happened all the same. */
    const int folder = open(dirname(parent.text), O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return OK;
}

status cache_path(const char *name, file_path *out, error *err)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"VULKORA_CACHE", ""}, {"XDG_CACHE_HOME", "/vulkora"}, {"HOME", "/.cache/vulkora"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *root = getenv(places[i].variable);
        if (!root || !*root)
            continue;
        file_path folder;
        TRY(path_format(&folder, err, "%s%s", root, places[i].below));
        TRY(folder_create(folder.text, err));
        return path_format(out, err, "%s/%s", folder.text, name);
    }
    return error_set(err, ERR_IO, "there is no cache folder; name one in VULKORA_CACHE");
}

size_t folder_free_bytes(const char *path)
{
    struct statvfs info;
    const bool known = statvfs(path, &info) == 0 && info.f_blocks > 0;
    return known ? (size_t)info.f_bavail * info.f_frsize : SIZE_MAX;
}

status folder_try_lock(const char *path, folder_lock *out, error *err)
{
    *out = (folder_lock){.descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (out->descriptor < 0)
        return io_error(err, "open", path);
    /* A file system that has no locks must not stop the work. */
    out->held = flock(out->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    if (!out->held)
        close(out->descriptor);
    return OK;
}

void folder_unlock(folder_lock *lock)
{
    if (lock->held)
        close(lock->descriptor);
    lock->held = false;
}

status file_map(const char *path, mapped_file *out, error *err)
{
    *out = (mapped_file){};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return io_error(err, "open", path);
    struct stat info;
    status st = OK;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode)) {
        st = error_set(err, ERR_INPUT, "%s is not a regular file", path);
    } else if (info.st_size == 0) {
        out->data = (const unsigned char *)"";
    } else {
        void *data = mmap(nullptr, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED)
            st = io_error(err, "map", path);
        else
            *out = (mapped_file){data, (size_t)info.st_size};
    }
    close(descriptor);
    return st;
}

void file_release_pages(const void *start, size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t skipped = (page - (uintptr_t)start % page) % page;
    if (size >= skipped + page)
        madvise((char *)start + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

void file_unmap(mapped_file *file)
{
    if (file->size > 0)
        munmap((void *)file->data, file->size);
    *file = (mapped_file){};
}

status file_read_text(const char *path, size_t limit, buffer *out, error *err)
{
    mapped_file file;
    TRY(file_map(path, &file, err));
    status st = OK;
    if (file.size > limit) {
        st = error_set(err, ERR_INPUT, "%s has %zu bytes, and the limit for such a file is %zu",
                       path, file.size, limit);
    } else {
        const size_t mark = file.size >= 3 && memcmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        buffer_append(out, file.data + mark, file.size - mark);
        if (out->failed)
            st = error_memory(err, "reading a file");
    }
    file_unmap(&file);
    return st;
}

status file_create(const char *path, file_writer *out, error *err)
{
    out->stream = nullptr;
    TRY(path_format(&out->path, err, "%s", path));
    TRY(path_format(&out->temporary, err, "%s.%ld.partial", path, (long)getpid()));
    out->stream = fopen(out->temporary.text, "wb");
    return out->stream ? OK : io_error(err, "write", path);
}

status file_commit(file_writer *writer, error *err)
{
    FILE *stream = writer->stream;
    writer->stream = nullptr;
    status st = OK;
    if (fflush(stream) != 0 || ferror(stream) || fsync(fileno(stream)) != 0)
        st = io_error(err, "write", writer->path.text);
    if (fclose(stream) != 0 && st == OK)
        st = io_error(err, "write", writer->path.text);
    if (st == OK)
        st = path_replace(writer->temporary.text, writer->path.text, err);
    if (st != OK)
        remove(writer->temporary.text);
    return st;
}

void file_abandon(file_writer *writer)
{
    if (!writer->stream)
        return;
    fclose(writer->stream);
    remove(writer->temporary.text);
    writer->stream = nullptr;
}

status file_write(const char *path, const void *bytes, size_t size, error *err)
{
    file_writer writer;
    TRY(file_create(path, &writer, err));
    if (size > 0)
        fwrite(bytes, 1, size, writer.stream);
    return file_commit(&writer, err);
}

status folder_copy_file(const char *from, const char *to, const char *name, error *err)
{
    file_path source, target;
    mapped_file file;
    TRY(path_format(&source, err, "%s/%s", from, name));
    TRY(path_format(&target, err, "%s/%s", to, name));
    TRY(file_map(source.text, &file, err));
    const status st = file_write(target.text, file.data, file.size, err);
    file_unmap(&file);
    return st;
}
