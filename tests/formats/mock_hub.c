#include "formats/mock_hub.h"

#include "base/buffer.h"
#include "base/numbers.h"
#include "support/support.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr int MAX_FILES = 64;
constexpr int PAGE_ENTRIES = 2;

typedef struct {
    const char *repo, *name, *bytes;
    size_t size;
    bool large;
    char etag[65];
} mock_file;

typedef struct {
    int socket;
    bool headers_only;
    char path[1024]; /* with its escapes decoded */
    char token[128];
    size_t range_start;
} request;

mock_hub_state mock_hub;
static mock_file files[MAX_FILES];
static size_t file_count;
static struct pollfd listeners[2]; /* the Hub, and its storage */
static char addresses[2][64];

static void respond(const request *asked, int code, const char *headers, const char *body,
                    size_t size, size_t sent)
{
    buffer out = {};
    buffer_format(&out, "HTTP/1.1 %d Mock\r\nConnection: close\r\nContent-Length: %zu\r\n%s\r\n",
                  code, size, headers);
    if (!asked->headers_only)
        buffer_append(&out, body, sent);
    send(asked->socket, out.data, out.size, MSG_NOSIGNAL);
    buffer_free(&out);
}

static void respond_text(const request *asked, int code, const char *headers, const char *text)
{
    respond(asked, code, headers, text, strlen(text), strlen(text));
}

static void send_contents(const request *asked, const mock_file *file)
{
    const size_t start = mock_hub.ignore_ranges ? 0 : MIN(asked->range_start, file->size);
    const size_t size = file->size - start;
    const size_t sent = file->large && mock_hub.cut_after ? MIN(mock_hub.cut_after, size) : size;
    buffer body = {};
    buffer_append(&body, file->bytes + start, size);
    if (file->large && !asked->headers_only) {
        body.data[0] ^= mock_hub.corrupt;
        mock_hub.large_bytes_sent += sent;
        mock_hub.hang_up = mock_hub.bodies_allowed > 0 && --mock_hub.bodies_allowed == 0;
    }
    respond(asked, start > 0 ? 206 : 200, "ETag: \"of-the-storage\"\r\n", body.data, size, sent);
    buffer_free(&body);
}

static void resolve(const request *asked, const char *repo, const char *name)
{
    buffer headers = {};
    buffer_format(&headers, "X-Repo-Commit: %s\r\n", mock_hub.commit);
    size_t index = 0;
    while (index < file_count &&
           (strcmp(files[index].repo, repo) != 0 || strcmp(files[index].name, name) != 0))
        index++;
    if (index == file_count) {
        buffer_append_text(&headers, "X-Error-Code: EntryNotFound\r\n");
    } else {
        const mock_file *file = &files[index];
        const char *storage = mock_hub.forged_redirect ? mock_hub.forged_redirect : addresses[1];
        buffer_format(&headers, "Location: %s/contents/%zu\r\nX-Linked-ETag: \"%s\"\r\n",
                      file->large ? storage : "", index,
                      mock_hub.forged_etag ? mock_hub.forged_etag : file->etag);
        if (file->large)
            buffer_format(&headers, "X-Linked-Size: %zu\r\n", file->size);
    }
    respond_text(asked, index == file_count ? 404 : 302, headers.data, "not the file");
    buffer_free(&headers);
}

static void list_page(const request *asked, const char *repo)
{
    const char *cursor = strstr(asked->path, "&cursor=");
    const size_t first = cursor ? strtoul(cursor + strlen("&cursor="), nullptr, 10) : 0;
    buffer body = {}, link = {};
    buffer_append_text(&body, "[{\"type\": \"directory\", \"path\": \"folder\"}");
    for (size_t i = first; i < MIN(first + PAGE_ENTRIES, file_count); i++)
        if (strcmp(files[i].repo, repo) == 0)
            buffer_format(&body,
                          ", {\"type\":\"file\", \"path\":\"%s\", \"size\":%zu, \"oid\":\"%s\"}",
                          files[i].name, files[i].size, files[i].etag);
    buffer_append_text(&body, "]");
    if (first + PAGE_ENTRIES < file_count)
        buffer_format(&link, "Link: <%s%.*s?recursive=true&cursor=%zu>; rel=\"next\"\r\n",
                      addresses[0], (int)strcspn(asked->path, "?"), asked->path,
                      first + PAGE_ENTRIES);
    respond_text(asked, 200, buffer_text(&link), body.data);
    buffer_free(&body);
    buffer_free(&link);
}

/* The text after `prefix`, or nullptr. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

static void answer_for_repo(const request *asked, const char *repo, const char *rest)
{
    const char *revision = strchr(rest + 1, '/') + 1;
    if (mock_hub.required_token && strcmp(asked->token, mock_hub.required_token) != 0) {
        respond_text(asked, 401, "X-Error-Code: GatedRepo\r\n", "");
    } else if (after(revision, "absent")) {
        respond_text(asked, 404, "X-Error-Code: RevisionNotFound\r\n", "");
    } else if (after(rest, "/resolve/")) {
        resolve(asked, repo, strchr(revision, '/') + 1);
    } else if (after(rest, "/tree/")) {
        list_page(asked, repo);
    } else {
        char text[128];
        snprintf(text, sizeof text, "{\"sha\": \"%s\"}", mock_hub.commit);
        respond_text(asked, 200, "", text);
    }
}

static void answer(const request *asked)
{
    if (mock_hub.server_errors > 0) {
        mock_hub.server_errors--;
        respond_text(asked, 503, "", "busy");
        return;
    }
    const char *index = after(asked->path, "/contents/");
    if (index) {
        send_contents(asked, &files[strtoul(index, nullptr, 10)]);
        return;
    }
    const char *path = after(asked->path, "/api/models/");
    path = path ? path : after(asked->path, "/api/");
    for (size_t i = 0; i < file_count; i++) {
        const char *rest = after(path ? path : asked->path + 1, files[i].repo);
        if (after(rest, "/")) {
            answer_for_repo(asked, files[i].repo, rest);
            return;
        }
    }
    respond_text(asked, 401, "X-Error-Code: RepoNotFound\r\n", "");
}

static bool read_request(request *asked)
{
    char text[8192] = "";
    for (size_t size = 0; !strstr(text, "\r\n\r\n");) {
        const ssize_t count = recv(asked->socket, text + size, sizeof text - size - 1, 0);
        if (count <= 0)
            return false;
        size += count;
    }
    asked->headers_only = after(text, "HEAD ");
    char *out = asked->path;
    for (const char *c = strchr(text, ' ') + 1; *c != ' '; c += *c == '%' ? 3 : 1)
        *out++ = *c == '%' ? (char)strtol((char[]){c[1], c[2], 0}, nullptr, 16) : *c;
    const char *token = strstr(text, "Authorization: "), *range = strstr(text, "Range: bytes=");
    if (token)
        sscanf(token, "Authorization: Bearer %127s", asked->token);
    asked->range_start = range ? strtoul(strchr(range, '=') + 1, nullptr, 10) : 0;
    return true;
}

static void *serve(void *unused)
{
    while (poll(listeners, COUNT_OF(listeners), -1) >= 0) {
        const bool at_storage = !listeners[0].revents;
        request asked = {.socket = accept(listeners[at_storage].fd, nullptr, nullptr)};
        if (asked.socket < 0)
            continue;
        if (read_request(&asked) && !mock_hub.hang_up) {
            mock_hub.requests++;
            *(at_storage ? &mock_hub.tokens_at_storage : &mock_hub.tokens_at_hub) +=
                *asked.token != '\0';
            answer(&asked);
        }
        close(asked.socket);
    }
    return unused;
}

static void start(void)
{
    for (size_t i = 0; i < COUNT_OF(listeners); i++) {
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        socklen_t size = sizeof address;
        const int listener = socket(AF_INET, SOCK_STREAM, 0);
        assert_true(listener >= 0);
        assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
        assert_int_equal(listen(listener, 8), 0);
        assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
        listeners[i] = (struct pollfd){.fd = listener, .events = POLLIN};
        snprintf(addresses[i], sizeof addresses[i], "http://127.0.0.1:%d", ntohs(address.sin_port));
    }
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, serve, nullptr), 0);
    pthread_detach(thread);
}

void mock_hub_reset(void)
{
    static const char *const UNSET[] = {
        "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE",  "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
        "HF_TOKEN",     "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",  "HF_HUB_DISABLE_IMPLICIT_TOKEN",
    };
    static int resets;
    if (resets++ == 0)
        start();
    mock_hub = (mock_hub_state){.commit = MOCK_COMMIT};
    file_count = 0;
    for (size_t i = 0; i < COUNT_OF(UNSET); i++)
        unsetenv(UNSET[i]);
    char home[32];
    snprintf(home, sizeof home, "hf-home-%d", resets);
    setenv("HF_HOME", scratch_path(home), 1);
    setenv("HF_ENDPOINT", addresses[0], 1);
    setenv("no_proxy", "127.0.0.1", 1);
}

void mock_hub_add(const char *repo, const char *name, const void *bytes, size_t size, bool large)
{
    assert_true(file_count < MAX_FILES);
    mock_file *file = &files[file_count++];
    *file = (mock_file){repo, name, bytes, size, large, ""};
    buffer hashed = {};
    if (!large)
        buffer_format(&hashed, "blob %zu%c", size, 0);
    buffer_append(&hashed, bytes, size);
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned length;
    assert_true(EVP_Digest(hashed.data, hashed.size, hash, &length,
                           large ? EVP_sha256() : EVP_sha1(), nullptr));
    for (size_t i = 0; i < length; i++)
        snprintf(file->etag + 2 * i, sizeof "ff", "%02x", hash[i]);
    buffer_free(&hashed);
}
