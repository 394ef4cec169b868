#include "formats/shards.h"

#include "base/json.h"

#include <ctype.h>
#include <string.h>

bool name_stays_inside(const char *name)
{
    for (const char *c = name; *c; c++)
        if (*c == '\\' || iscntrl((unsigned char)*c))
            return false;
    for (const char *part = name;; part++) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

static status group_by_shard(const char *path, json_t *weight_map, json_t *shards, error *err)
{
    if (json_object_size(weight_map) == 0)
        return error_set(err, ERR_INPUT, "%s has no \"weight_map\"; download it again", path);
    const char *tensor;
    json_t *value;
    json_object_foreach (weight_map, tensor, value) {
        const char *shard = json_string_value(value);
        if (!shard || !name_stays_inside(shard))
            return error_set(err, ERR_INPUT,
                             "%s: the file of %.200s must be named, and lie inside the model's "
                             "folder",
                             path, tensor);
        if (!json_object_get(shards, shard))
            json_object_set_new(shards, shard, json_array());
        if (json_array_append_new(json_object_get(shards, shard), json_string(tensor)) != 0)
            return error_memory(err, "reading a shard index");
    }
    return OK;
}

status shard_index_read(const char *path, json_t **shards, error *err)
{
    *shards = nullptr;
    json_t *index;
    TRY(json_read_object(path, &index, err));
    json_t *grouped = json_object();
    const status st = group_by_shard(path, json_object_get(index, "weight_map"), grouped, err);
    json_decref(index);
    if (st == OK)
        *shards = grouped;
    else
        json_decref(grouped);
    return st;
}
