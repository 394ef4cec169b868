#include "formats/hub_http.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

constexpr int MAX_REDIRECTS = 10;
constexpr int MAX_FRUITLESS_TRIES = 3; /* in a row; a try that adds to a file does not count */
constexpr int CONNECT_SECONDS = 10;
constexpr int FIRST_PAUSE_MILLISECONDS = 200;
constexpr int RECEIVE_BUFFER_BYTES = 512 * 1024;

constexpr size_t TEXT_LIMIT = 64 * MIB;
/* Smaller files come without a progress line. */
constexpr int64_t PROGRESS_BYTES = MIB;

struct hub_client {
    const hub_settings *settings;
    CURL *curl;
};

/* One try at a request, over all its redirects. */
typedef struct {
    hub_client *client;
    const hub_request *request;
    hub_reply *reply;
    bool linked_etag, linked_size; /* a redirect has described the file that it leads to */
    int64_t start, held;           /* the file's size before this try, and now */
    double start_time;
    const char *fault; /* why a callback stopped the transfer */
    bool may_pass;     /* the failure is worth another try */
} transfer;

status hub_client_open(const hub_settings *settings, hub_client **out, error *err)
{
    hub_client *client = calloc(1, sizeof *client);
    if (client)
        *client = (hub_client){settings, curl_easy_init()};
    if (client && !client->curl) {
        free(client);
        client = nullptr;
    }
    *out = client;
    return client ? OK : error_memory(err, "starting libcurl");
}

void hub_client_close(hub_client *client)
{
    if (client)
        curl_easy_cleanup(client->curl);
    free(client);
}

static bool succeeded(long code)
{
    return code >= 200 && code < 300;
}

/* Text that is too long for `out` counts as absent. */
static void keep(char *out, size_t capacity, const char *text, size_t length)
{
    length = length < capacity ? length : 0;
    memcpy(out, text, length);
    out[length] = '\0';
}

static void keep_etag(hub_reply *reply, const char *value)
{
    if (strncmp(value, "W/", 2) == 0)
        value += 2;
    value += *value == '"';
    keep(reply->etag, sizeof reply->etag, value, strcspn(value, "\""));
}

/* From `<URL>; rel="next", ...`. */
static void keep_next_page(hub_reply *reply, const char *value)
{
    const char *relation = strstr(value, "rel=\"next\"");
    for (const char *open = strchr(value, '<'); relation && open && open < relation;
         open = strchr(open + 1, '<'))
        keep(reply->next_page, sizeof reply->next_page, open + 1, strcspn(open + 1, ">"));
}

static void read_header(transfer *self, const char *name, const char *value)
{
    hub_reply *reply = self->reply;
    const bool final = succeeded(reply->code);
    if (strcasecmp(name, "x-repo-commit") == 0) {
        keep(reply->commit, sizeof reply->commit, value, strlen(value));
    } else if (strcasecmp(name, "x-error-code") == 0) {
        keep(reply->error_code, sizeof reply->error_code, value, strlen(value));
    } else if (strcasecmp(name, "x-linked-etag") == 0) {
        keep_etag(reply, value);
        self->linked_etag = true;
    } else if (strcasecmp(name, "x-linked-size") == 0) {
        reply->size = strtoll(value, nullptr, 10);
        self->linked_size = true;
    } else if (final && !self->linked_etag && strcasecmp(name, "etag") == 0) {
        keep_etag(reply, value);
    } else if (final && !self->linked_size && strcasecmp(name, "content-length") == 0) {
        reply->size = strtoll(value, nullptr, 10);
    } else if (final && strcasecmp(name, "link") == 0) {
        keep_next_page(reply, value);
    }
}

static size_t receive_header(char *bytes, size_t unit, size_t count, void *context)
{
    transfer *self = context;
    curl_easy_getinfo(self->client->curl, CURLINFO_RESPONSE_CODE, &self->reply->code);
    char line[2 * sizeof self->reply->next_page];
    keep(line, sizeof line, bytes, unit * count);
    line[strcspn(line, "\r\n")] = '\0';
    char *colon = strchr(line, ':');
    if (colon) {
        *colon = '\0';
        read_header(self, line, colon + 1 + strspn(colon + 1, " \t"));
    }
    return unit * count;
}

static void show_progress(const transfer *self)
{
    const int64_t total = self->request->file_size;
    if (total < PROGRESS_BYTES)
        return;
    const double seconds = MAX(clock_seconds() - self->start_time, 1e-3);
    const double rate = (double)(self->held - self->start) / seconds;
    const bool done = self->held == total;
    log_progress(done, "Downloading %s: %s of %s, %s/s, %s%s", self->request->label,
                 format_bytes((size_t)self->held).text, format_bytes((size_t)total).text,
                 format_bytes((size_t)rate).text,
                 format_duration(done ? seconds : (double)(total - self->held) / rate).text,
                 done ? "" : " left");
}

static const char *append_to_file(transfer *self, const char *bytes, size_t size)
{
    FILE *file = self->request->file;
    if (self->start > 0 && self->reply->code != 206) { /* the server starts from the beginning */
        if (ftruncate(fileno(file), 0) != 0)
            return strerror(errno);
        self->start = self->held = 0;
    }
    if ((int64_t)size > self->request->file_size - self->held)
        return "the server sent more than it announced";
    if (fwrite(bytes, 1, size, file) != size)
        return strerror(errno);
    self->held += (int64_t)size;
    show_progress(self);
    return nullptr;
}

static size_t receive_body(char *bytes, size_t unit, size_t count, void *context)
{
    transfer *self = context;
    buffer *text = self->request->text;
    const size_t size = unit * count;
    if (!succeeded(self->reply->code) || size == 0)
        return size;
    if (self->request->file) {
        self->fault = append_to_file(self, bytes, size);
    } else if (text) {
        buffer_append(text, bytes, size);
        self->fault = text->failed || text->size > TEXT_LIMIT ? "the answer is too large" : nullptr;
    }
    return self->fault ? 0 : size;
}

/* The length of "SCHEME://HOST:PORT". */
static size_t origin_length(const char *url)
{
    const char *separator = strstr(url, "://");
    return separator ? (size_t)(separator + 3 - url) + strcspn(separator + 3, "/") : 0;
}

static bool same_origin(const char *a, const char *b)
{
    return origin_length(a) == origin_length(b) && strncasecmp(a, b, origin_length(a)) == 0;
}

static void set_options(transfer *self, const char *url)
{
    const hub_settings *settings = self->client->settings;
    const hub_request *request = self->request;
    CURL *curl = self->client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "vulkora/" VULKORA_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(!request->text && !request->file));
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, self);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     request->file ? settings->download_timeout : settings->query_timeout);
    if (settings->certificate_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->certificate_file);
    if (settings->certificate_folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, settings->certificate_folder);
    if (*settings->token && same_origin(url, settings->endpoint.text)) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings->token);
    }
    if (self->held > 0) {
        char range[32];
        snprintf(range, sizeof range, "%lld-", (long long)self->held);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
}

static status perform(transfer *self, const char *url, error *err)
{
    const char *endpoint = self->client->settings->endpoint.text;
    const bool plain_allowed = strncasecmp(endpoint, "http://", strlen("http://")) == 0;
    if (strncasecmp(url, "https://", strlen("https://")) != 0 &&
        !(plain_allowed && strncasecmp(url, "http://", strlen("http://")) == 0))
        return error_set(err, ERR_IO, "the server leads to an address that is not HTTPS");
    set_options(self, url);
    const CURLcode result = curl_easy_perform(self->client->curl);
    if (self->fault)
        return error_set(err, ERR_IO, "%s", self->fault);
    self->may_pass = result != CURLE_OK;
    if (result == CURLE_OK)
        return OK;
    /* The rest of a URL may hold a signature, and its start a password. */
    const char *host = strstr(url, "://") + 3;
    if (host[strcspn(host, "@/")] == '@')
        host = strchr(host, '@') + 1;
    return error_set(err, ERR_IO, "%.*s: %s", (int)strcspn(host, "/"), host,
                     curl_easy_strerror(result));
}

static status follow(transfer *self, buffer *url, error *err)
{
    const bool headers_only = !self->request->text && !self->request->file;
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        if (url->failed)
            return error_memory(err, "downloading");
        TRY(perform(self, buffer_text(url), err));
        const char *next = nullptr;
        curl_easy_getinfo(self->client->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return OK;
        if (headers_only && self->linked_etag && self->linked_size) {
            self->reply->code = 200; /* the storage behind this redirect need not be asked */
            return OK;
        }
        buffer_truncate(url, 0);
        buffer_append_text(url, next);
    }
    return error_set(err, ERR_IO, "the server redirects more than %d times", MAX_REDIRECTS);
}

static status try_once(transfer *self, error *err)
{
    const hub_request *request = self->request;
    *self->reply = (hub_reply){.size = -1};
    if (request->text)
        buffer_truncate(request->text, 0);
    if (request->file && fseeko(request->file, 0, SEEK_END) == 0)
        self->start = self->held = ftello(request->file);
    self->start_time = clock_seconds();

    buffer url = {};
    buffer_append_text(&url, request->url);
    const status st = follow(self, &url, err);
    buffer_free(&url);
    if (request->file && fflush(request->file) != 0) {
        self->may_pass = false;
        return error_set(err, ERR_IO, "%s", strerror(errno));
    }
    TRY(st);
    const long code = self->reply->code;
    if (request->file && succeeded(code) && self->held < request->file_size) {
        self->may_pass = true;
        return error_set(err, ERR_IO, "the server sent less than it announced");
    }
    self->may_pass = code == 408 || code == 429 || code >= 500;
    return OK;
}

status hub_client_send(hub_client *client, const hub_request *request, hub_reply *reply, error *err)
{
    int64_t most_held = 0;
    for (int fruitless = 0;;) {
        transfer attempt = {.client = client, .request = request, .reply = reply};
        const status st = try_once(&attempt, err);
        fruitless = attempt.held > MAX(most_held, attempt.start) ? 0 : fruitless + 1;
        most_held = MAX(most_held, attempt.held);
        if (!attempt.may_pass || request->single_try || fruitless == MAX_FRUITLESS_TRIES)
            return st;
        const long pause = (long)FIRST_PAUSE_MILLISECONDS * fruitless * fruitless;
        nanosleep(&(struct timespec){pause / 1000, pause % 1000 * 1000000}, nullptr);
    }
}
