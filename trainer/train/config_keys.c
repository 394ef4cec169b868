/* Every key of a config. After a change here, see docs/config.md for how to bring it up to date. */
#include "train/config_keys.h"

#include "base/numbers.h"

#include <limits.h>
#include <math.h>

/* A row starts with the key's name, field and kind, and its help. */
#define KEY(field, key_kind, text) \
    .name = #field, .offset = offsetof(train_config, field), .kind = key_kind, .help = text
#define KEY_IN(record, parent, field, key_kind, text) \
    .name = #field, .offset = offsetof(record, parent.field), .kind = key_kind, .help = text
#define DATA(field, key_kind, text) KEY_IN(train_config, data, field, key_kind, text)
#define TOKEN(field, text) KEY_IN(train_config, data.special_tokens, field, KEY_TEXT, text)
#define ENTRY(field, key_kind, text) \
    .name = #field, .offset = offsetof(dataset_settings, field), .kind = key_kind, .help = text
#define ENTRY_IN(parent, field, key_kind, text) \
    KEY_IN(dataset_settings, parent, field, key_kind, text)
#define TABLE(title, keys, foreign) {title, keys, COUNT_OF(keys), foreign}

/* clang-format off */

static const key_choice ADAPTERS[] = {
    {"qlora", CONFIG_QLORA, nullptr},
    {"lora", CONFIG_LORA, nullptr},
    {},
};

static const char F32_STATE[] = "runs as AdamW with f32 state, which is small for an adapter";
static const key_choice OPTIMIZERS[] = {
    {"adamw_torch", CONFIG_ADAMW, nullptr},
    {"adamw", CONFIG_ADAMW, nullptr},
    {"adamw_torch_fused", CONFIG_ADAMW, nullptr},
    {"adamw_hf", CONFIG_ADAMW, nullptr},
    {"adamw_apex_fused", CONFIG_ADAMW, nullptr},
    {"adamw_anyprecision", CONFIG_ADAMW, nullptr},
    {"optimi_adamw", CONFIG_ADAMW, nullptr},
    {"paged_adamw_32bit", CONFIG_ADAMW, nullptr},
    {"adamw_8bit", CONFIG_ADAMW, F32_STATE},
    {"adamw_bnb_8bit", CONFIG_ADAMW, F32_STATE},
    {"paged_adamw_8bit", CONFIG_ADAMW, F32_STATE},
    {"adamw_torch_8bit", CONFIG_ADAMW, F32_STATE},
    {"adamw_torch_4bit", CONFIG_ADAMW, F32_STATE},
    {"ao_adamw_8bit", CONFIG_ADAMW, F32_STATE},
    {"ao_adamw_4bit", CONFIG_ADAMW, F32_STATE},
    {"ao_adamw_fp8", CONFIG_ADAMW, F32_STATE},
    {"sgd", CONFIG_SGD, nullptr},
    {},
};

static const key_choice SCHEDULERS[] = {
    {"cosine", CONFIG_COSINE, nullptr},
    {"linear", CONFIG_LINEAR, nullptr},
    {"constant", CONFIG_CONSTANT, nullptr},
    {"constant_with_warmup", CONFIG_CONSTANT_WITH_WARMUP, nullptr},
    {},
};

static const key_choice STRATEGIES[] = {
    {"epoch", CONFIG_EVERY_EPOCH, nullptr},
    {"steps", CONFIG_BY_STEPS, nullptr},
    {"no", CONFIG_ONLY_AT_END, nullptr},
    {},
};

static const key_choice PRECISIONS[] = {
    {"mixed", CONFIG_MIXED, nullptr},
    {"f32", CONFIG_F32, nullptr},
    {"bf16", CONFIG_BF16, nullptr},
    {},
};

static const config_key CUSTOM_FORMAT_KEYS[] = {
    {ENTRY_IN(custom, format, KEY_TEXT, "The prompt, with `{instruction}` and `{input}`.")},
    {ENTRY_IN(custom, no_input_format, KEY_TEXT, "The prompt of a row without an input.")},
    {ENTRY_IN(custom, system_prompt, KEY_TEXT, "For rows without a system column.")},
    {ENTRY_IN(custom, system_format, KEY_TEXT, "What comes before the prompt, with `{system}`.")},
    {ENTRY_IN(custom, field_system, KEY_TEXT, "The system column, if not `system`.")},
    {ENTRY_IN(custom, field_instruction, KEY_TEXT, "The instruction column, if not `instruction`.")},
    {ENTRY_IN(custom, field_input, KEY_TEXT, "The input column, if not `input`.")},
    {ENTRY_IN(custom, field_output, KEY_TEXT, "The output column, if not `output`.")},
};
static const key_table CUSTOM_FORMAT_TABLE = TABLE("Under `type`", CUSTOM_FORMAT_KEYS, nullptr);

static const config_key PROPERTY_KEYS[] = {
    {ENTRY_IN(message_property_mappings, role, KEY_TEXT, "The key of a message's role.")},
    {ENTRY_IN(message_property_mappings, content, KEY_TEXT, "The key of a message's text.")},
};
static const key_table PROPERTY_TABLE =
    TABLE("Under `message_property_mappings`", PROPERTY_KEYS, nullptr);

static const config_key ROLE_KEYS[] = {
    {ENTRY_IN(roles, system, KEY_LIST, "The data's names for the system role.")},
    {ENTRY_IN(roles, user, KEY_LIST, "Its names for the user.")},
    {ENTRY_IN(roles, assistant, KEY_LIST, "Its names for the assistant.")},
    {ENTRY_IN(roles, tool, KEY_LIST, "Its names for tool results.")},
};
static const key_table ROLE_TABLE = TABLE("Under `roles`", ROLE_KEYS, nullptr);

static const config_key DATASET_KEYS[] = {
    {ENTRY(path, KEY_INPUT, "A file, a folder or a Hub dataset. Required.")},
    {ENTRY(name, KEY_TEXT, "The Hub dataset's configuration, or a subfolder.")},
    {ENTRY(split, KEY_TEXT, "The split, which may be sliced: `train[:20%]`.")},
    {ENTRY(revision, KEY_TEXT, "The Hub dataset's branch, tag or commit.")},
    {ENTRY(data_files, KEY_LIST, "Files or glob patterns under `path`.")},
    {ENTRY(ds_type, KEY_TEXT, "`json`, `csv`, `tsv`, `parquet` or `text`. Unset: by extension.")},
    {ENTRY(type, KEY_DATASET_TYPE, "What a row means: `chat_template`, `alpaca`, `completion`, "
        "`input_output`, or a mapping with a format of your own. Unset: detected."),
        .members = &CUSTOM_FORMAT_TABLE},
    {ENTRY(field, KEY_TEXT, "The column of plain text.")},
    {ENTRY(field_messages, KEY_TEXT, "The column of messages.")},
    {ENTRY(field_tools, KEY_TEXT, "The column of tool definitions.")},
    {ENTRY(field_prompt, KEY_TEXT, "The column of prompts, in a set of pairs.")},
    {ENTRY(field_completion, KEY_TEXT, "The column of answers, in a set of pairs.")},
    {ENTRY(field_system, KEY_TEXT, "The column of system prompts.")},
    {ENTRY(field_thinking, KEY_TEXT, "The key of a message's reasoning.")},
    {ENTRY(template_thinking_key, KEY_TEXT, "The template's name for that reasoning.")},
    {ENTRY(chat_template, KEY_TEXT, "Replaces the top-level key, for this set.")},
    {ENTRY(chat_template_jinja, KEY_INPUT, "Replaces the top-level key, for this set.")},
    {ENTRY(message_property_mappings, KEY_MAPPING, "The keys of a message."),
        .members = &PROPERTY_TABLE},
    {ENTRY(message_field_role, KEY_TEXT, "An older spelling of its `role`.")},
    {ENTRY(message_field_content, KEY_TEXT, "An older spelling of its `content`.")},
    {ENTRY(roles, KEY_MAPPING, "Further names for each role."), .members = &ROLE_TABLE},
    {ENTRY(drop_system_message, KEY_FLAG, "Leave out system messages.")},
    {ENTRY(roles_to_train, KEY_NAMES, "The roles whose turns are trained. Unset: `assistant`.")},
    {ENTRY(message_field_training, KEY_TEXT, "The key by which a message opts in or out.")},
    {ENTRY(train_on_eos, KEY_TEXT, "The terminators to train: `turn`, `all`, `last` or `none`.")},
    {ENTRY(train_on_eot, KEY_TEXT, "The same, and wins over `train_on_eos`.")},
};
const key_table CONFIG_DATASET_TABLE = TABLE("In an entry of `datasets` or `test_datasets`",
                                             DATASET_KEYS, CONFIG_FOREIGN_DATASET_KEYS);

static const config_key TOKEN_KEYS[] = {
    {TOKEN(bos_token, "The token that starts a text.")},
    {TOKEN(eos_token, "The token that ends a text.")},
    {TOKEN(pad_token, "Seen only by templates, since nothing is padded.")},
    {TOKEN(unk_token, "Seen only by templates.")},
};
static const key_table TOKEN_TABLE =
    TABLE("Under `special_tokens`", TOKEN_KEYS, CONFIG_FOREIGN_TOKEN_KEYS);

static const config_key KEYS[] = {
    {KEY(base_model, KEY_INPUT, "A Hub id, a model's folder, a GGUF file or `owner/repo:Q4_K_M`. Required."), .heading = "Model"},
    {KEY(revision_of_model, KEY_TEXT, "The Hub model's branch, tag or commit.")},
    {KEY(adapter, KEY_CHOICE, "`qlora` quantizes the base to NF4; `lora` keeps it as stored."),
        .fallback = "qlora", .choices = ADAPTERS},
    {KEY(load_in_4bit, KEY_FLAG, "Follows `adapter`. With that unset, `false` means `lora`.")},
    {KEY(load_in_8bit, KEY_FLAG, "With `adapter: lora`, quantize the base to 8 bits (Q8_0)."),
        .fallback = "false"},

    {KEY(lora_r, KEY_INT, "The rank. A higher one can learn more, and takes more memory."), .fallback = "16", .low = 1, .high = 256,
        .heading = "LoRA"},
    {KEY(lora_alpha, KEY_NUMBER, "The update is scaled by this over the rank."),
        .fallback = "32", .high = INFINITY},
    {KEY(lora_dropout, KEY_NUMBER, "Dropout on the adapter's input."),
        .fallback = "0", .high = 1, .below_high = true},
    {KEY(lora_target_modules, KEY_NAMES, "The projections to adapt."),
        .fallback = "q_proj, v_proj"},
    {KEY(lora_target_linear, KEY_FLAG, "Adapt every projection of every layer."),
        .fallback = "false"},
    {KEY(lora_model_dir, KEY_INPUT, "Start from this PEFT folder or GGUF adapter.")},
    {KEY(peft_use_rslora, KEY_FLAG, "Divide `lora_alpha` by the square root of the rank."),
        .fallback = "false"},

    {DATA(datasets, KEY_DATASETS, "The training data: entries, or just paths."),
        .members = &CONFIG_DATASET_TABLE, .heading = "Data"},
    {DATA(test_datasets, KEY_DATASETS, "The validation data."),
        .members = &CONFIG_DATASET_TABLE, .effect = AFFECTS_SELECTION},
    {DATA(val_set_size, KEY_NUMBER, "Training rows to validate on: a share below 1, or a count."),
        .high = INFINITY},
    {DATA(sequence_len, KEY_INT, "The longest example, in tokens. Unset: from the data."),
        .low = 2, .high = 1 << 24},
    {DATA(excess_length_strategy, KEY_TEXT,
        "For a longer example: `drop`, `truncate` or `raise`. Unset: `drop`.")},
    {DATA(train_on_inputs, KEY_FLAG, "Train on prompts too."), .fallback = "false"},
    {DATA(chat_template, KEY_TEXT, "A chat format's name, or `jinja`. Unset: the model's own.")},
    {DATA(chat_template_jinja, KEY_INPUT, "A template's source, or a file that holds it.")},
    {DATA(special_tokens, KEY_MAPPING, "Replacements from the model's vocabulary."),
        .members = &TOKEN_TABLE},
    {DATA(eot_tokens, KEY_LIST, "The tokens that end a turn. Unset: from the template.")},

    {DATA(micro_batch_size, KEY_INT, "Examples in a step, before accumulation."),
        .fallback = "1", .low = 1, .high = 1 << 15, .heading = "Steps"},
    {DATA(gradient_accumulation_steps, KEY_INT, "Multiplies the examples in a step."),
        .fallback = "1", .low = 1, .high = 1 << 15},
    {DATA(sample_packing, KEY_FLAG, "Count a step in bins of `sequence_len` tokens, not examples."),
        .fallback = "false"},
    {DATA(curriculum_sampling, KEY_FLAG, "Keep the data's order instead of shuffling."),
        .fallback = "false"},
    {KEY(num_epochs, KEY_NUMBER, "Passes over the data; may be a fraction."),
        .fallback = "1", .high = 1e6},
    {KEY(max_steps, KEY_INT, "If positive, the steps to train, whatever `num_epochs` says."),
        .low = -1, .high = INT_MAX},
    {KEY(seed, KEY_SEED, "For the first weights, the data's order and dropout."),
        .fallback = "42", .high = 1e15},

    {KEY(learning_rate, KEY_NUMBER, "The peak learning rate."),
        .fallback = "2e-4", .high = INFINITY, .heading = "Optimizer"},
    {KEY(optimizer, KEY_CHOICE, "Every AdamW name gives AdamW with f32 state."),
        .fallback = "adamw_torch", .choices = OPTIMIZERS},
    {KEY(adam_beta1, KEY_NUMBER, "The decay of AdamW's mean."),
        .fallback = "0.9", .high = 1, .below_high = true},
    {KEY(adam_beta2, KEY_NUMBER, "The decay of AdamW's variance."),
        .fallback = "0.999", .high = 1, .below_high = true},
    {KEY(adam_epsilon, KEY_NUMBER, "Added to AdamW's denominator."),
        .fallback = "1e-8", .low = 1e-30, .high = INFINITY},
    {KEY(weight_decay, KEY_NUMBER, "Shrinks the weights by this times the learning rate."),
        .fallback = "0", .high = INFINITY},
    {KEY(max_grad_norm, KEY_NUMBER, "Clips the gradient's norm; 0 turns that off."),
        .fallback = "1", .high = INFINITY},
    {KEY(lr_scheduler, KEY_CHOICE, "The learning rate's course. `constant` has no warm-up."),
        .fallback = "cosine", .choices = SCHEDULERS},
    {KEY(cosine_min_lr_ratio, KEY_NUMBER, "The share of the peak at which `cosine` ends."),
        .high = 1},
    {KEY(warmup_steps, KEY_INT, "Steps of warm-up. Unset: 3% of the run, and at most 100."),
        .high = INT_MAX, .zero_matters = true},
    {KEY(warmup_ratio, KEY_NUMBER, "The warm-up as a share of the run."),
        .high = 1, .zero_matters = true},

    {KEY(eval_steps, KEY_NUMBER, "Steps between evaluations; below 1, a share of the run."),
        .high = INT_MAX, .effect = AFFECTS_SELECTION, .heading = "Evaluation"},
    {KEY(evals_per_epoch, KEY_INT, "Evaluations in each of `num_epochs`."),
        .high = INT_MAX, .effect = AFFECTS_SELECTION},
    {KEY(eval_strategy, KEY_CHOICE, "With neither of those, evaluate each epoch. `no`: at the end."),
        .fallback = "epoch", .choices = STRATEGIES, .effect = AFFECTS_SELECTION},
    {KEY(load_best_model_at_end, KEY_FLAG, "Keep the adapter with the lowest validation loss."),
        .fallback = "false"},
    {KEY(early_stopping_patience, KEY_INT,
        "Stop after this many evaluations with no new best, and keep the best."), .high = INT_MAX},

    {KEY(output_dir, KEY_PATH, "The run's folder."),
        .fallback = "model-out", .effect = AFFECTS_NOTHING, .heading = "Output"},
    {KEY(overwrite_output_dir, KEY_FLAG, "Replace a run that is already there."),
        .effect = AFFECTS_NOTHING},
    {KEY(save_steps, KEY_NUMBER, "Steps between checkpoints; below 1, a share of the run."),
        .high = INT_MAX, .effect = AFFECTS_NOTHING},
    {KEY(saves_per_epoch, KEY_INT, "Checkpoints in each of `num_epochs`."),
        .high = INT_MAX, .effect = AFFECTS_NOTHING},
    {KEY(save_strategy, KEY_CHOICE, "With neither of those, save each epoch. `no`: at the end."),
        .fallback = "epoch", .choices = STRATEGIES, .effect = AFFECTS_NOTHING},
    {KEY(save_minutes, KEY_NUMBER, "Also save when the last checkpoint is this old; 0: never."),
        .fallback = "15", .high = 1e6, .effect = AFFECTS_NOTHING},
    {KEY(save_total_limit, KEY_INT, "The checkpoints to keep."),
        .fallback = "4", .low = 1, .high = INT_MAX, .effect = AFFECTS_NOTHING},
    {KEY(resume_from_checkpoint, KEY_INPUT, "Continue from this checkpoint's folder."),
        .effect = AFFECTS_NOTHING},
    {KEY(auto_resume_from_checkpoints, KEY_FLAG, "Continue from the last checkpoint, if any."),
        .fallback = "false", .effect = AFFECTS_NOTHING},
    {KEY(use_tensorboard, KEY_FLAG, "Write TensorBoard event files too."),
        .fallback = "false", .effect = AFFECTS_NOTHING},

    {KEY(device, KEY_TEXT, "`auto`, `cpu`, `reference`, `vulkan` or `vulkan:N`."),
        .fallback = "auto", .effect = AFFECTS_NOTHING, .heading = "Machine"},
    {KEY(precision, KEY_CHOICE, "`mixed` rounds matrix operands to 16 bits; `bf16` is for GPUs."),
        .fallback = "mixed", .choices = PRECISIONS},
    {KEY(kernel_tier, KEY_TEXT, "`auto`, or a tier that `vulkora devices` lists."),
        .fallback = "auto", .effect = AFFECTS_NOTHING},
    {KEY(device_memory, KEY_BYTES, "Plan as for a card with this much memory, such as `8GiB`."),
        .effect = AFFECTS_NOTHING},
    {KEY(threads, KEY_INT, "CPU threads. Unset or 0: one for each processor."),
        .high = 4096, .effect = AFFECTS_NOTHING},
    {DATA(share_prefixes, KEY_FLAG, "Compute what a step's examples start with only once."),
        .fallback = "true", .effect = AFFECTS_NOTHING},
};
const key_table CONFIG_TABLE = TABLE("Top-level keys", KEYS, CONFIG_FOREIGN_KEYS);

/* clang-format on */

static_assert(COUNT_OF(KEYS) <= CONFIG_MAX_KEYS, "raise CONFIG_MAX_KEYS");
static_assert(sizeof(config_adapter) == sizeof(int), "choices are stored as int");
