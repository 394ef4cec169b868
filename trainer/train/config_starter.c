#include "train/config_starter.h"

#include "base/numbers.h"
#include "train/config_keys.h"
#include "train/config_yaml.h"

constexpr int FEWEST_ROWS_TO_HOLD_OUT_FROM = 20;
constexpr int MOST_HELD_OUT = 200;
constexpr int FEWEST_STEPS_IN_EPOCH = 25; /* a batch grows only while this many steps remain */
constexpr int LARGEST_BATCH = 16;
constexpr int MOST_TOKENS_IN_STEP = 16384;
constexpr int LONG_EPOCH_STEPS = 200;

/* Shown even at their defaults, since they are the first to be changed. */
#define MAIN_KEYS                                                                       \
    "adapter lora_r lora_alpha lora_dropout micro_batch_size num_epochs learning_rate " \
    "lr_scheduler output_dir device"

typedef struct {
    const train_config *given;
    json_t *shown;
    bool failed;
} starter;

/* Takes `value`. It is dropped if the user has set the key, or one of its `rivals`. */
static void suggest(starter *self, const char *name, const char *rivals, json_t *value)
{
    bool wanted = !config_is_set(self->given, name);
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const char *other = CONFIG_TABLE.keys[i].name;
        wanted &= !(config_word_listed(rivals, other) && config_is_set(self->given, other));
    }
    if (wanted)
        self->failed |= json_object_set(self->shown, name, value) != 0;
    json_decref(value);
}

static int64_t batch_size_for(data_size data)
{
    int64_t size = 1;
    while (size < LARGEST_BATCH && data.examples / (2 * size) >= FEWEST_STEPS_IN_EPOCH &&
           2 * size * (data.tokens / data.examples) <= MOST_TOKENS_IN_STEP)
        size *= 2;
    return size;
}

static void suit_the_data(starter *self, data_size data)
{
    const int64_t batch_size = batch_size_for(data);
    const int epochs = data.examples < 2000 ? 3 : data.examples < 10000 ? 2 : 1;
    suggest(self, "lora_target_linear", "lora_target_modules lora_model_dir", json_true());
    suggest(self, "micro_batch_size", "gradient_accumulation_steps sample_packing",
            json_integer(batch_size));
    suggest(self, "num_epochs", "max_steps", json_integer(epochs));

    const int64_t rows = MIN(data.rows, data.examples);
    if (rows >= FEWEST_ROWS_TO_HOLD_OUT_FROM)
        suggest(self, "val_set_size", "test_datasets", json_integer(MIN(rows / 10, MOST_HELD_OUT)));
    const bool validates = self->given->data.test_datasets.count > 0 ||
                           json_number_value(json_object_get(self->shown, "val_set_size")) > 0;
    if (validates)
        suggest(self, "load_best_model_at_end", "", json_true());

    if (data.examples / batch_size >= LONG_EPOCH_STEPS) {
        suggest(self, "saves_per_epoch", "save_steps save_strategy", json_integer(4));
        if (validates)
            suggest(self, "evals_per_epoch", "eval_steps eval_strategy", json_integer(4));
    }
}

static void show_given_and_main_keys(starter *self)
{
    json_t *settings = config_to_json(self->given), *value;
    const char *name;
    self->failed |= !settings;
    json_object_foreach (settings, name, value) {
        /* An adapter to start from brings its own shape. */
        const bool inherited = self->given->lora_model_dir && config_word_listed("lora_*", name);
        if (config_is_set(self->given, name) || (config_word_listed(MAIN_KEYS, name) && !inherited))
            self->failed |= json_object_set(self->shown, name, value) != 0;
    }
    json_decref(settings);
}

/* The comments are the table's help, so none holds text from the user. */
static status write_commented(const json_t *shown, buffer *out, error *err)
{
    const char *heading = nullptr;
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const config_key *key = &CONFIG_TABLE.keys[i];
        json_t *value = json_object_get(shown, key->name);
        heading = key->heading ? key->heading : heading;
        if (!value)
            continue;
        if (heading)
            buffer_format(out, "\n## %s\n", heading);
        heading = nullptr;
        buffer_format(out, "# %s\n", key->help);
        json_t *pair = json_pack("{s:O}", key->name, value);
        const status st = config_yaml_emit(pair, out, err);
        json_decref(pair);
        TRY(st);
    }
    return OK;
}

status config_starter(const train_config *given, data_size data, buffer *out, error *err)
{
    starter self = {.given = given, .shown = json_object()};
    show_given_and_main_keys(&self);
    suit_the_data(&self, data);
    buffer_format(
        out,
        "# A Vulkora config, with values chosen for %lld examples of %lld tokens in all.\n"
        "#   vulkora check FILE    shows what will be trained, and the memory it needs\n"
        "#   vulkora train FILE    trains; add --help for every key\n",
        (long long)data.examples, (long long)data.tokens);
    /* Given nothing, the emitter explains the failure. */
    const status st =
        self.failed ? config_yaml_emit(nullptr, out, err) : write_commented(self.shown, out, err);
    json_decref(self.shown);
    return st == OK && out->failed ? error_memory(err, "writing a config") : st;
}
