/* The model card. It is made to be published, so it names no local folder. */
#include "text/utf8.h"
#include "train/export/export.h"

#include <stdlib.h>
#include <string.h>

/* A JSON string is also one in YAML and in Python, and stays on one line of a code block. */
static void append_quoted(buffer *out, const char *text)
{
    json_t *value = utf8_to_json(text);
    char *quoted = json_dumps(value, JSON_ENCODE_ANY);
    out->failed |= !quoted;
    buffer_append_text(out, quoted ? quoted : "");
    free(quoted);
    json_decref(value);
}

static const char *public_name(const model_source *source)
{
    return *source->place.id ? source->place.id : path_name(source->place.path.text);
}

static void append_header(const export_model *model, const card_facts *facts, buffer *out)
{
    const char *id = model->source->place.id;
    buffer_format(out, "---\nlibrary_name: %s\npipeline_tag: text-generation\n",
                  facts->is_merged ? "transformers" : "peft");
    if (*id) /* without a GGUF's tag; ids hold nothing that YAML would read as markup */
        buffer_format(out, "base_model: \"%.*s\"\n", (int)strcspn(id, ":"), id);
    buffer_append_text(out, "tags: [lora, vulkora]\n---\n\n");
}

static void append_settings(const export_model *model, buffer *out)
{
    const peft_adapter *adapter = model->adapter;
    buffer_append_text(out, "```yaml\nbase_model: ");
    append_quoted(out, public_name(model->source));
    if (adapter) {
        buffer_format(out, "\nlora_r: %zu\nlora_alpha: %g\npeft_use_rslora: %s\n", adapter->rank,
                      adapter->alpha, adapter->use_rslora ? "true" : "false");
        buffer_append_text(out, "lora_target_modules: [");
        for (size_t i = 0; i < adapter->target_count; i++)
            buffer_format(out, "%s%s", i ? ", " : "", adapter->targets[i]);
        buffer_append_text(out, "]");
    }
    buffer_append_text(out, "\n```\n\n");
}

static void append_usage(const export_model *model, const card_facts *facts, buffer *out)
{
    buffer_append_text(out, "## Use\n\n```python\n");
    if (!facts->is_merged)
        buffer_append_text(out, "from peft import PeftModel\n");
    buffer_append_text(out,
                       "from transformers import AutoModelForCausalLM, AutoTokenizer\n\nname = ");
    append_quoted(out, facts->name);
    buffer_append_text(out, "\ntokenizer = AutoTokenizer.from_pretrained(name)\n");
    if (facts->is_merged) {
        buffer_append_text(out, "model = AutoModelForCausalLM.from_pretrained(name)\n```\n");
        return;
    }
    const hub_model *place = &model->source->place;
    buffer_append_text(out, "base = AutoModelForCausalLM.from_pretrained(");
    if (place->is_gguf) {
        buffer_format(out, "\"%.*s\", gguf_file=", *place->id ? (int)strcspn(place->id, ":") : 1,
                      *place->id ? place->id : ".");
        append_quoted(out, path_name(place->path.text));
    } else {
        append_quoted(out, public_name(model->source));
    }
    buffer_append_text(out, ")\nmodel = PeftModel.from_pretrained(base, name)\n```\n");
}

status export_card(const export_model *model, const card_facts *facts, const char *folder,
                   error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/README.md", folder));
    buffer card = {};
    append_header(model, facts, &card);
    buffer_format(&card, "# %s\n\nWritten by Vulkora. The base model's licence applies to it.\n\n",
                  !model->adapter    ? "A converted model"
                  : facts->is_merged ? "A model with a LoRA adapter merged in"
                                     : "A LoRA adapter");
    append_settings(model, &card);
    if (facts->evaluation)
        buffer_format(&card, "%s\n\n", facts->evaluation);
    append_usage(model, facts, &card);
    const status st = card.failed ? error_memory(err, "writing the model card")
                                  : file_write(path.text, card.data, card.size, err);
    buffer_free(&card);
    return st;
}
