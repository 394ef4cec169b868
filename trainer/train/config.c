/* Loads a config: the defaults, the command line and the file, then the rules between keys. */
#include "train/config.h"

#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"
#include "text/utf8.h"
#include "train/config_values.h"

#include <math.h>

constexpr size_t CONFIG_FILE_LIMIT = MIB;

/* The later origin wins. */
typedef enum {
    FROM_DEFAULT,
    FROM_FILE,
    FROM_COMMAND_LINE,
} origin;

static origin origin_of(const train_config *config, const char *name)
{
    const config_key *key = config_key_find(&CONFIG_TABLE, name);
    return key ? config->origins[key - CONFIG_TABLE.keys] : FROM_DEFAULT;
}

static void set_origin(train_config *config, const char *name, origin from)
{
    const config_key *key = config_key_find(&CONFIG_TABLE, name);
    if (key)
        config->origins[key - CONFIG_TABLE.keys] = (unsigned char)from;
}

bool config_is_set(const train_config *config, const char *key)
{
    return origin_of(config, key) != FROM_DEFAULT;
}

static status store_defaults(const config_source *source, train_config *config)
{
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const config_key *key = &CONFIG_TABLE.keys[i];
        const config_node value = {.kind = NODE_SCALAR, .text = key->fallback};
        if (key->fallback)
            TRY(config_store(source, key, &value, config));
    }
    return OK;
}

static bool takes_text(const config_key *key)
{
    return key && (key->kind == KEY_TEXT || key->kind == KEY_PATH || key->kind == KEY_INPUT);
}

/* A value is taken as typed, except that a list or a mapping may be written in YAML's brackets. */
static status parse_override(const config_source *source, const char *name, const char *text,
                             config_node **out)
{
    const size_t length = strlen(text);
    if (utf8_valid_length(text, length) != length)
        return error_set(source->err, ERR_USAGE, "the value of --%s is not UTF-8 text", name);
    if ((*text == '[' || *text == '{') && !takes_text(config_key_find(&CONFIG_TABLE, name))) {
        if (config_yaml_parse(name, text, length, source->pool, out, source->err) != OK)
            return error_context(source->err, ERR_USAGE, "command line");
    } else {
        *out = arena_alloc(source->pool, 1, sizeof **out);
        const char *copy = arena_copy_text(source->pool, text, length);
        if (!*out || !copy)
            return error_memory(source->err, "reading the command line");
        const bool is_null = config_text_is_null(text);
        **out = (config_node){is_null ? NODE_NULL : NODE_SCALAR, .text = is_null ? "" : copy};
    }
    (*out)->key = name;
    return OK;
}

static bool may_be_flag(const char *name)
{
    const config_key *key = config_key_find(&CONFIG_TABLE, name);
    return !key || key->kind == KEY_FLAG;
}

/* Reads the option at `*index`, and moves past it. */
static status read_option(const config_source *source, int count, char *const *arguments,
                          int *index, config_node **out)
{
    const char *option = arguments[(*index)++];
    if (strncmp(option, "--", 2) != 0 || !option[2])
        return error_set(source->err, ERR_USAGE,
                         "unexpected argument %.80s; a setting is written --key VALUE", option);
    const char *equals = strchr(option, '=');
    const char *name = arena_copy_text(source->pool, option + 2, strcspn(option + 2, "="));
    if (!name)
        return error_memory(source->err, "reading the command line");
    if (equals)
        return parse_override(source, name, equals + 1, out);
    if (*index < count && strncmp(arguments[*index], "--", 2) != 0)
        return parse_override(source, name, arguments[(*index)++], out);
    if (config_word_listed("no_*", name) && may_be_flag(name + strlen("no-")))
        return parse_override(source, name + strlen("no-"), "false", out);
    if (may_be_flag(name))
        return parse_override(source, name, "true", out);
    return error_set(source->err, ERR_USAGE, "%s needs a value", option);
}

static const config_node *find_pair(const config_node *pairs, const char *name)
{
    while (pairs && !config_same_name(pairs->key, name))
        pairs = pairs->next;
    return pairs;
}

static status store_pair(const config_source *source, const config_node *pair, train_config *config)
{
    TRY(config_store_pair(source, &CONFIG_TABLE, pair, config));
    if (pair->kind != NODE_NULL)
        set_origin(config, pair->key, source->file ? FROM_FILE : FROM_COMMAND_LINE);
    return OK;
}

/* Stores the command line, where the last of a repeated key wins, and lists its pairs. */
static status store_overrides(const config_source *source, int count, char *const *arguments,
                              config_node **overrides, train_config *config)
{
    for (int index = 0; index < count;) {
        config_node *pair;
        TRY(read_option(source, count, arguments, &index, &pair));
        const config_key *key = config_key_find(&CONFIG_TABLE, pair->key);
        const bool is_list =
            key && (key->kind == KEY_LIST || key->kind == KEY_NAMES || key->kind == KEY_DATASETS);
        if (is_list && find_pair(*overrides, pair->key))
            return error_set(source->err, ERR_USAGE, "--%s is repeated; give one list, as '[a, b]'",
                             pair->key);
        pair->next = *overrides;
        *overrides = pair;
    }
    for (const config_node *pair = *overrides; pair; pair = pair->next)
        if (find_pair(*overrides, pair->key) == pair)
            TRY(store_pair(source, pair, config));
    return OK;
}

static status store_file(const config_source *source, const config_node *overrides,
                         train_config *config)
{
    buffer text = {};
    config_node *root = nullptr;
    status st = file_read_text(source->file, CONFIG_FILE_LIMIT, &text, source->err);
    if (st == OK)
        st = config_yaml_parse(source->file, buffer_text(&text), text.size, source->pool, &root,
                               source->err);
    buffer_free(&text);
    TRY(st);
    if (root->kind != NODE_MAPPING && root->kind != NODE_NULL)
        return error_set(source->err, ERR_INPUT,
                         "%s is not a config, which has lines of \"key: value\"; `vulkora init` "
                         "writes one",
                         source->file);
    for (const config_node *pair = root->first_child; pair; pair = pair->next) {
        TRY(config_check_unique(source, root, pair));
        if (!find_pair(overrides, pair->key))
            TRY(store_pair(source, pair, config));
    }
    return OK;
}

/* Of 8 bits and 4, the command line's choice wins over the file's. */
static status resolve_8_bits(train_config *config, error *err)
{
    if (!config->load_in_8bit || config->adapter != CONFIG_QLORA)
        return OK;
    const origin four = MAX(origin_of(config, "adapter"), origin_of(config, "load_in_4bit"));
    const origin eight = origin_of(config, "load_in_8bit");
    if (four == eight)
        return error_set(
            err, ERR_INPUT,
            "load_in_8bit needs adapter: lora and load_in_4bit: false; choose 8 bits or 4");
    config->load_in_8bit = eight > four;
    config->adapter = eight > four ? CONFIG_LORA : CONFIG_QLORA;
    return OK;
}

static status resolve_adapter(train_config *config, error *err)
{
    const origin adapter = origin_of(config, "adapter"), bits = origin_of(config, "load_in_4bit");
    if (bits > adapter) {
        config->adapter = config->load_in_4bit ? CONFIG_QLORA : CONFIG_LORA;
    } else if (bits == adapter && bits != FROM_DEFAULT) {
        if (config->adapter == CONFIG_QLORA && !config->load_in_4bit)
            return error_set(err, ERR_INPUT,
                             "adapter: qlora needs load_in_4bit: true; use adapter: lora to keep "
                             "the weights as stored");
        if (config->adapter == CONFIG_LORA && config->load_in_4bit)
            log_warning("load_in_4bit needs adapter: qlora, so it has no effect");
    }
    TRY(resolve_8_bits(config, err));
    config->load_in_4bit = config->adapter == CONFIG_QLORA;
    return OK;
}

static status resolve_targets(train_config *config, error *err)
{
    text_list *targets = &config->lora_target_modules;
    if (targets->count == 1 && config_same_name(targets->items[0], "all-linear")) {
        config->lora_target_linear = true;
        set_origin(config, "lora_target_linear", origin_of(config, "lora_target_modules"));
        targets->count = 0;
    }
    const origin named = origin_of(config, "lora_target_modules");
    if (config->lora_target_linear && named == FROM_DEFAULT)
        targets->count = 0;
    if (config->lora_target_linear && named > origin_of(config, "lora_target_linear"))
        log_warning("lora_target_linear still adapts every projection; add "
                    "--no-lora-target-linear to adapt only those named");
    if (!config->lora_target_linear && targets->count == 0)
        return error_set(err, ERR_INPUT, "lora_target_modules is empty; name a projection");
    for (size_t i = 0; i < targets->count; i++)
        if (strpbrk(targets->items[i], "\\^$*+?()[]|"))
            return error_set(err, ERR_UNSUPPORTED,
                             "lora_target_modules is a regular expression; list the names instead, "
                             "as in [q_proj, v_proj]");
    return OK;
}

/* Of two keys that say the same thing, one on the command line displaces one in the file. Gives
 * whether each is kept. */
static status choose_between(train_config *config, const char *const names[2], const bool given[2],
                             bool kept[2], error *err)
{
    const origin first = origin_of(config, names[0]), second = origin_of(config, names[1]);
    if (given[0] && given[1] && first == second)
        return error_set(err, ERR_INPUT, "%s and %s exclude each other; keep one of them", names[0],
                         names[1]);
    kept[0] = !(given[1] && second > first);
    kept[1] = !(given[0] && first > second);
    for (int i = 0; i < 2; i++)
        if (!kept[i])
            set_origin(config, names[i], FROM_DEFAULT);
    return OK;
}

static status resolve_warmup(train_config *config, error *err)
{
    /* A zero counts here only on the command line, where it turns the other key off. */
    const bool given[] = {
        config->warmup_steps > 0 || origin_of(config, "warmup_steps") == FROM_COMMAND_LINE,
        config->warmup_ratio > 0 || origin_of(config, "warmup_ratio") == FROM_COMMAND_LINE};
    bool kept[2];
    TRY(choose_between(config, (const char *[]){"warmup_steps", "warmup_ratio"}, given, kept, err));
    config->warmup_steps = kept[0] ? config->warmup_steps : 0;
    config->warmup_ratio = kept[1] ? config->warmup_ratio : 0;

    if (config->lr_scheduler == CONFIG_CONSTANT && config->warmup_steps + config->warmup_ratio > 0)
        log_warning("lr_scheduler: constant has no warm-up; constant_with_warmup has");
    if (config->lr_scheduler != CONFIG_COSINE && config->cosine_min_lr_ratio > 0)
        log_warning("cosine_min_lr_ratio has an effect only with lr_scheduler: cosine");
    return OK;
}

/* `names` are the keys of `steps`, `per_epoch` and the strategy. */
static status resolve_interval(train_config *config, const char *const names[3], double *steps,
                               int *per_epoch, config_strategy *strategy, error *err)
{
    bool kept[2];
    TRY(choose_between(config, names, (bool[]){*steps > 0, *per_epoch > 0}, kept, err));
    *steps = kept[0] ? *steps : 0;
    *per_epoch = kept[1] ? *per_epoch : 0;
    if (*steps > 1 && *steps != floor(*steps))
        return error_set(err, ERR_INPUT, "%s must be a whole number, or a share below 1", names[0]);

    const bool counted = *steps > 0 || *per_epoch > 0;
    if (!counted && *strategy == CONFIG_BY_STEPS)
        return error_set(err, ERR_INPUT, "%s: steps needs %s", names[2], names[0]);
    if (!counted || *strategy == CONFIG_BY_STEPS)
        return OK;
    const char *counter = names[*steps > 0 ? 0 : 1];
    if (origin_of(config, counter) == origin_of(config, names[2]))
        return error_set(err, ERR_INPUT, "%s needs %s: steps; remove one of them", counter,
                         names[2]);
    if (origin_of(config, counter) > origin_of(config, names[2])) {
        *strategy = CONFIG_BY_STEPS;
    } else {
        *steps = 0;
        *per_epoch = 0;
    }
    return OK;
}

static status resolve_validation(train_config *config, error *err)
{
    data_settings *data = &config->data;
    const bool given[] = {data->val_set_size > 0, data->test_datasets.count > 0};
    bool kept[2];
    TRY(choose_between(config, (const char *[]){"val_set_size", "test_datasets"}, given, kept,
                       err));
    data->val_set_size = kept[0] ? data->val_set_size : 0;
    data->test_datasets.count = kept[1] ? data->test_datasets.count : 0;

    const bool stops_early = config->early_stopping_patience > 0;
    config->load_best_model_at_end |= stops_early;
    if (config->load_best_model_at_end && !given[0] && !given[1])
        return error_set(err, ERR_INPUT, "%s needs val_set_size or test_datasets",
                         stops_early ? "early_stopping_patience" : "load_best_model_at_end");
    return OK;
}

static status resolve(train_config *config, bool from_file, error *err)
{
    if (from_file && !config->base_model)
        return error_set(err, ERR_INPUT, "base_model is missing; give a Hub id or a folder");
    config->max_steps = MAX(config->max_steps, 0);
    if (config->num_epochs == 0 && config->max_steps == 0)
        return error_set(err, ERR_INPUT, "num_epochs is 0; raise it, or set max_steps");
    if (config->lora_alpha == 0)
        return error_set(err, ERR_INPUT, "with lora_alpha: 0 nothing is learnt; raise it");
    TRY(resolve_adapter(config, err));
    TRY(resolve_targets(config, err));
    TRY(resolve_warmup(config, err));
    TRY(resolve_interval(config, (const char *[]){"eval_steps", "evals_per_epoch", "eval_strategy"},
                         &config->eval_steps, &config->evals_per_epoch, &config->eval_strategy,
                         err));
    TRY(resolve_interval(config, (const char *[]){"save_steps", "saves_per_epoch", "save_strategy"},
                         &config->save_steps, &config->saves_per_epoch, &config->save_strategy,
                         err));
    return resolve_validation(config, err);
}

static status load(const char *path, int argument_count, char *const *arguments, buffer *ignored,
                   train_config *config, error *err)
{
    config_source source = {.pool = &config->pool, .ignored = ignored, .err = err};
    config_node *overrides = nullptr;
    TRY(store_defaults(&source, config));
    TRY(store_overrides(&source, argument_count, arguments, &overrides, config));
    source.file = path;
    if (path)
        TRY(store_file(&source, overrides, config));
    const status st = resolve(config, path != nullptr, err);
    if (st != OK && path)
        return error_context(err, st, "%s", path);
    return st == ERR_INPUT ? ERR_USAGE : st;
}

status config_load(const char *path, int argument_count, char *const *arguments, train_config *out,
                   error *err)
{
    *out = (train_config){};
    buffer ignored = {};
    const status st = load(path, argument_count, arguments, &ignored, out, err);
    if (st != OK)
        config_free(out);
    else if (ignored.size > 0)
        log_note("These keys have no effect here: %s", buffer_text(&ignored));
    buffer_free(&ignored);
    return st;
}

void config_free(train_config *config)
{
    arena_free(&config->pool);
    *config = (train_config){};
}

int64_t config_warmup_steps(const train_config *config, int64_t total_steps)
{
    if (config->lr_scheduler == CONFIG_CONSTANT)
        return 0;
    if (config->warmup_steps > 0)
        return config->warmup_steps;
    if (config_is_set(config, "warmup_steps"))
        return 0;
    if (config_is_set(config, "warmup_ratio"))
        return (int64_t)(config->warmup_ratio * (double)total_steps);
    return MIN(total_steps * 3 / 100, 100);
}

static int64_t interval(config_strategy strategy, double steps, double times_in_run,
                        int64_t steps_per_epoch, int64_t total_steps)
{
    if (steps >= 1)
        return (int64_t)steps;
    if (steps > 0)
        return (int64_t)ceil(steps * (double)total_steps);
    if (times_in_run > 1)
        return (int64_t)ceil((double)total_steps / times_in_run);
    return strategy == CONFIG_EVERY_EPOCH ? steps_per_epoch : 0;
}

int64_t config_eval_interval(const train_config *config, int64_t steps_per_epoch,
                             int64_t total_steps)
{
    return interval(config->eval_strategy, config->eval_steps,
                    config->evals_per_epoch * config->num_epochs, steps_per_epoch, total_steps);
}

int64_t config_save_interval(const train_config *config, int64_t steps_per_epoch,
                             int64_t total_steps)
{
    return interval(config->save_strategy, config->save_steps,
                    config->saves_per_epoch * config->num_epochs, steps_per_epoch, total_steps);
}
