#include "formats/hub_settings.h"

#include "base/numbers.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

constexpr int QUERY_TIMEOUT = 10;
constexpr int DOWNLOAD_TIMEOUT = 30;
constexpr int LONGEST_TIMEOUT = 600;

/* The variable's value if it has one, or else `otherwise`. */
static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static bool is_true(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0);
}

static long timeout(const char *name, long otherwise)
{
    const long seconds = strtol(variable(name, ""), nullptr, 10);
    return seconds > 0 ? MIN(seconds, LONGEST_TIMEOUT) : otherwise;
}

/* `chosen` if there is one, or else PARENT/NAME; with "~" expanded. */
static status place(const char *chosen, const char *parent, const char *name, file_path *out,
                    error *err)
{
    const char *start = chosen ? chosen : parent, *home = "";
    if (start[0] == '~' && (start[1] == '/' || !start[1])) {
        const struct passwd *user = variable("HOME", nullptr) ? nullptr : getpwuid(getuid());
        home = variable("HOME", user ? user->pw_dir : nullptr);
        start++;
    }
    if (!home)
        return error_set(err, ERR_INPUT, "there is no home folder for downloads; set HF_HOME");
    return path_format(out, err, "%s%s%s%s", home, start, chosen ? "" : "/", chosen ? "" : name);
}

/* The token goes into a header, so it must be one word. */
static status keep_token(const char *text, const char *origin, hub_settings *out, error *err)
{
    static const char SPACES[] = " \t\r\n";
    text += strspn(text, SPACES);
    size_t length = 0;
    while (isgraph((unsigned char)text[length]))
        length++;
    if (length >= sizeof out->token || text[length + strspn(text + length, SPACES)])
        return error_set(err, ERR_INPUT, "%s must hold a Hugging Face token and nothing else",
                         origin);
    memcpy(out->token, text, length);
    return OK;
}

static status read_token(const char *home, hub_settings *out, error *err)
{
    if (out->offline || is_true(getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return OK;
    const char *given = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN", nullptr));
    if (given)
        return keep_token(given, "HF_TOKEN", out, err);
    file_path path;
    TRY(place(variable("HF_TOKEN_PATH", nullptr), home, "token", &path, err));
    if (!path_is_file(path.text))
        return OK;
    buffer text = {};
    status st = file_read_text(path.text, sizeof out->token, &text, err);
    if (st == OK)
        st = keep_token(buffer_text(&text), path.text, out, err);
    buffer_free(&text);
    return st;
}

status hub_settings_read(hub_settings *out, error *err)
{
    *out = (hub_settings){
        .offline = is_true(variable("HF_HUB_OFFLINE", getenv("TRANSFORMERS_OFFLINE"))),
        .certificate_file = variable(
            "REQUESTS_CA_BUNDLE", variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", nullptr))),
        .certificate_folder = variable("SSL_CERT_DIR", nullptr),
        .query_timeout = timeout("HF_HUB_ETAG_TIMEOUT", QUERY_TIMEOUT),
        .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT", DOWNLOAD_TIMEOUT),
    };
    const char *endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
    if (strncasecmp(endpoint, "https://", strlen("https://")) != 0 &&
        strncasecmp(endpoint, "http://", strlen("http://")) != 0)
        return error_set(err, ERR_INPUT, "HF_ENDPOINT must start with https:// or http://");
    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/')
        length--;
    TRY(path_format(&out->endpoint, err, "%.*s", (int)length, endpoint));

    file_path home;
    TRY(place(variable("HF_HOME", nullptr), variable("XDG_CACHE_HOME", "~/.cache"), "huggingface",
              &home, err));
    TRY(place(variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", nullptr)), home.text,
              "hub", &out->cache, err));
    return read_token(home.text, out, err);
}
