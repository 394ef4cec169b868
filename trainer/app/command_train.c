/* `train`: a run, and then one held-out answer before and after. */
#include "app/commands.h"
#include "app/terminal_text.h"
#include "app/training_run.h"
#include "base/log.h"

constexpr int SHOWN_ANSWER_TOKENS = 128;
constexpr int SHOWN_BYTES = 600;

static void print_labelled(const char *label, const char *text)
{
    const int indent = printf("%-10s", label);
    terminal_print_excerpt(text, SHOWN_BYTES, indent);
}

static status show_answer(const training_run *self, error *err)
{
    peft_adapter tuned;
    answer_list answers;
    TRY(peft_read(self->folder.path, &tuned, err));
    status st =
        answers_collect(self->task, &tuned, (answer_limits){1, SHOWN_ANSWER_TOKENS}, &answers, err);
    if (answers.count > 0) {
        putchar('\n');
        print_labelled("Held out:", answers.items->question);
        print_labelled("Expected:", answers.items->expected);
        print_labelled("Before:", answers.items->before);
        print_labelled("After:", answers.items->after);
        st = training_run_report(self, &answers, err);
    }
    arena_free(&answers.pool);
    peft_free(&tuned);
    return st;
}

static void show_result(const training_run *self)
{
    if (self->folder.start == RUN_FINISHED) {
        printf("The run in %s is already finished\n", self->folder.path);
        return;
    }
    printf("Wrote the adapter to %s\n", self->folder.path);
    if (!dataset_batches(self->task->data, SET_VALIDATION))
        return;
    printf("Validation loss: %.4f before, %.4f after\n", self->summary.progress.first_eval_loss,
           self->summary.saved_eval_loss);
    fflush(stdout);
    error err;
    if (show_answer(self, &err) != OK)
        log_warning("the adapter is saved, but could not be tried: %s", err.message);
}

status command_train(int count, char **words, error *err)
{
    arguments given;
    const command_syntax syntax = {.operand = "CONFIG", .takes_config_keys = true};
    TRY(arguments_parse(&syntax, count, words, &given, err));
    training_run run;
    const status st = training_run_complete(given.operand, &given, &run, err);
    if (st == OK)
        show_result(&run);
    training_run_close(&run);
    return st;
}
