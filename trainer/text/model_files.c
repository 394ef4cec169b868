#include "text/model_files.h"

#include "base/file.h"
#include "base/json.h"

#include <string.h>

status read_optional_json(model_files files, const char *name, json_t **out, error *err)
{
    *out = json_incref(json_member(files.made, name));
    if (files.fault && strcmp(name, "tokenizer.json") == 0) {
        json_decref(*out);
        *out = nullptr;
        return error_set(err, ERR_UNSUPPORTED, "%s", files.fault->message);
    }
    if (files.made)
        return OK;
    file_path path;
    TRY(path_format(&path, err, "%s/%s", files.place, name));
    return path_is_file(path.text) ? json_read_object(path.text, out, err) : OK;
}

const char *configured_token_text(const json_t *token)
{
    return json_string_value(json_is_object(token) ? json_member(token, "content") : token);
}
