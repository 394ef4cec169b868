/* The command line: the table of commands, their help, and the exit status. */
#include "app/commands.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "train/config.h"

#include <errno.h>
#include <signal.h>

typedef struct {
    const char *name, *usage, *summary;
    status (*run)(int count, char **words, error *err);
    bool takes_config_keys;
    const char *options;
} command;

#define JSON_OPTION "  --json              Print the result as JSON.\n"

#define SERVING_OPTIONS                                                                    \
    "  --adapter PATH      A run's folder, a PEFT adapter or a GGUF adapter.\n"            \
    "  --system TEXT       A system message.\n"                                            \
    "  --max-tokens N      The longest answer. [512]\n"                                    \
    "  --temperature T     0 always takes the likeliest token. [0; 1 with the next two]\n" \
    "  --top-k K           Sample from the K likeliest tokens.\n"                          \
    "  --top-p P           Sample from the likeliest tokens that add up to P.\n"           \
    "  --seed S            Makes sampling repeat. [random]\n"                              \
    "  --no-quantize       Use the weights as stored, not as NF4.\n"                       \
    "  --threads N         CPU threads. [one for each processor]\n"

static const command commands[] = {
    {"init", "--model MODEL --data FILE [--out CONFIG] [--KEY VALUE]...",
     "Write a commented config that suits a model and its data.", command_init, true,
     "  --model MODEL       A Hub id, a model's folder or a GGUF file.\n"
     "  --data FILE         A file, a folder or a Hub dataset; or an entry, as '{path: a.csv, "
     "...}'.\n"
     "  --out CONFIG        The file to write. [standard output]\n"},
    {"train", "CONFIG [--KEY VALUE]...", "Fine-tune a model, and write a PEFT adapter.",
     command_train, true, ""},
    {"check", "CONFIG [--dump FILE] [--json] [--KEY VALUE]...",
     "Show the data, its faults and the memory plan, without loading weights.", command_check, true,
     "  --dump FILE         Write the training examples' input_ids and labels as "
     "JSONL.\n" JSON_OPTION},
    {"eval", "CONFIG [--json] [--KEY VALUE]...",
     "Score the base and the tuned model on the held-out data.", command_eval, true,
     "  --lora-model-dir PATH  The adapter to score. [the one in output_dir]\n"
     "  --max-answers N     Generate answers for the first N examples only. [all]\n"
     "  --max-tokens N      The longest answer. [twice the right one, and 32 more]\n" JSON_OPTION},
    {"export", "RUN --format FORMAT [--quant TYPE] --out PATH [OPTION]...",
     "Write a tuned model for PEFT, transformers, llama.cpp or Ollama, and check it.",
     command_export, false,
     "  --format FORMAT     peft or merged, which are folders; gguf-lora or gguf, which are "
     "files.\n"
     "  --quant TYPE        F16, BF16, F32, Q8_0, Q4_0 or Q4_K_M. [Q8_0; merged: the model's "
     "type]\n"
     "  --out PATH          The folder or the file. A GGUF gets a Modelfile beside it.\n"
     "  --base WEIGHTS      trained, as training saw them, or the original 16 bits. [trained]\n"
     "  --model MODEL       The base, in place of the one that the adapter names.\n"
     "  --overwrite         Replace the files that are already there.\n"
     "  --no-check          Do not load the export again and score it.\n"
     "  --threads N         CPU threads. [one for each processor]\n" JSON_OPTION},
    {"generate", "MODEL --prompt TEXT [OPTION]...", "Answer one prompt, on the CPU.",
     command_generate, false,
     "  --prompt TEXT       The user's message.\n"
     "  --raw               Continue the text as it is, with no chat template.\n" SERVING_OPTIONS},
    {"chat", "MODEL [OPTION]...", "Talk to a model, on the CPU.", command_chat, false,
     "  --context N         The tokens kept of a conversation. [8192, or the model's "
     "limit]\n" SERVING_OPTIONS},
    {"devices", "[--json]", "List the devices that can train, and their kernel tiers.",
     command_devices, false, JSON_OPTION},
    {"gradcheck", "[CONFIG] [--KEY VALUE]...",
     "Check each device's gradients against the reference.", command_gradcheck, true, ""},
    {"bench train", "MODEL [--plan-only] [--json] [--KEY VALUE]...",
     "Time whole training steps. A bare config.json gets random weights.", command_bench_train,
     true,
     "  --plan-only         Report memory and counts, and load no weights.\n"
     "  --profile           Also time each op of a pass.\n" JSON_OPTION},
    {"bench infer", "MODEL [OPTION]...",
     "Time prefill and decoding on the CPU. A bare config.json gets random weights.",
     command_bench_infer, false,
     "  --prompt-tokens N   The length of the prompt. [512]\n"
     "  --new-tokens N      How many tokens to decode after it. [128]\n"
     "  --repeats N         Timed rounds, after one that warms up. [2]\n"
     "  --with-adapter      Add a random adapter of rank 16 on Q and V.\n"
     "  --bandwidth         Also time a plain read of memory, the ceiling for decoding.\n"
     "  --no-quantize       Use the weights as stored, not as NF4.\n"
     "  --threads N         CPU threads. [one for each processor]\n" JSON_OPTION},
    {"bench ops", "[MODEL] [--json] [--KEY VALUE]...", "Time each kernel at real model shapes.",
     command_bench_ops, true, JSON_OPTION},
};

static void print_overview(FILE *stream)
{
    fputs("Vulkora fine-tunes language models with LoRA, on any Vulkan GPU or on a CPU.\n\n"
          "Usage: vulkora COMMAND ...\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-13s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`vulkora COMMAND --help` lists a command's options.\n", stream);
}

static void print_help(const command *self)
{
    printf("Usage: vulkora %s %s\n\n%s\n%s%s", self->name, self->usage, self->summary,
           *self->options ? "\n" : "", self->options);
    if (self->takes_config_keys)
        config_print_options(stdout);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool asks_for_help(int count, char **words)
{
    for (int i = 0; i < count; i++)
        if (is_help(words[i]) && (i == 0 || strcmp(words[i - 1], "--prompt") != 0))
            return true;
    return false;
}

/* How many of the words spell the command's name; 0 where they spell another. */
static int name_length(const command *self, int count, char **words)
{
    const size_t first = strcspn(self->name, " ");
    if (strlen(words[0]) != first || strncmp(self->name, words[0], first) != 0)
        return 0;
    if (!self->name[first])
        return 1;
    return count > 1 && strcmp(self->name + first + 1, words[1]) == 0 ? 2 : 0;
}

static int run_command(const command *self, int count, char **words)
{
    if (asks_for_help(count, words)) {
        print_help(self);
        return 0;
    }
    error err;
    status st = self->run(count, words, &err);
    if (st == OK && (fflush(stdout) != 0 || ferror(stdout)))
        st = error_set(&err, ERR_IO, "cannot write to standard output: %s", strerror(errno));
    if (st == OK)
        return 0;
    fflush(stdout);
    log_note("error: %s", err.message);
    if (st == ERR_USAGE)
        log_note("Usage: vulkora %s %s", self->name, self->usage);
    return st == ERR_USAGE ? 2 : 1;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes then fails the write, as a full disk does */
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("vulkora " VULKORA_VERSION);
        return 0;
    }
    suggestion near = {.typed = argc > 1 ? argv[1] : ""};
    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++) {
        const int used = name_length(&commands[i], argc - 1, argv + 1);
        if (used > 0)
            return run_command(&commands[i], argc - 1 - used, argv + 1 + used);
        suggestion_offer(&near, commands[i].name);
    }
    if (strcmp(near.typed, "help") == 0 || asks_for_help(argc - 1, argv + 1)) {
        print_overview(stdout);
        return 0;
    }
    if (near.best && argc > 1)
        log_note("error: unknown command \"%s\"; did you mean \"%s\"?\n", argv[1], near.best);
    else if (argc > 1)
        log_note("error: unknown or incomplete command \"%s\"\n", argv[1]);
    print_overview(stderr);
    return 2;
}
