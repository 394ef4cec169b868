#include "vulkan/choices.h"

#include "base/numbers.h"
#include "base/random.h"

static status add_choice(choice_table *self, const gpu_target *target, const problem *task,
                         int op_index, error *err)
{
    candidate candidates[CANDIDATE_LIMIT];
    if (candidates_list(target, task, candidates) == 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "the Vulkan device %s is too small for any kernel of %s; use device: cpu",
                         target->traits->info.name, problem_describe(task).text);
    const bool software = target->traits->info.type == VULKAN_SOFTWARE;
    self->list[self->count++] = (choice){.task = *task,
                                         .first_op = op_index,
                                         .kernel = candidates[0],
                                         .fill = software ? 0 : USUAL_FILL};
    return OK;
}

status choices_start(const program *code, const gpu_target *target, const layout *memory,
                     choice_table *out, error *err)
{
    *out = (choice_table){};
    out->list =
        arena_alloc(&out->pool, (size_t)code->op_count * PROBLEMS_PER_OP, sizeof *out->list);
    out->of_op = arena_alloc(&out->pool, (size_t)code->op_count, sizeof *out->of_op);
    if (!out->list || !out->of_op)
        return error_memory(err, "choosing kernels");
    for (int i = 0; i < code->op_count; i++) {
        if (code->ops[i].kind == OP_CACHED_ATTENTION)
            return error_set(err, ERR_UNSUPPORTED,
                             "text is generated on the CPU only; use device: cpu");
        problem tasks[PROBLEMS_PER_OP];
        const int count = problems_of(&code->ops[i], target, memory, tasks);
        for (int n = 0; n < count; n++) {
            int found = 0;
            while (found < out->count &&
                   memcmp(&out->list[found].task, &tasks[n], sizeof *tasks) != 0)
                found++;
            if (found == out->count)
                TRY(add_choice(out, target, &tasks[n], i, err));
            out->of_op[i][n] = found;
        }
    }
    return OK;
}

void choices_free(choice_table *self)
{
    arena_free(&self->pool);
    *self = (choice_table){};
}

uint64_t choices_context(const gpu_target *target)
{
    const int settings[] = {target->operand, (int)target->tier, target->lower_tiers,
                            target->rehearses};
    return hash_bytes(hash_combine(target->traits->identity, shaders_fingerprint()), settings,
                      sizeof settings);
}

bool choices_write(const choice_table *self, json_t *object)
{
    for (const choice *c = self->list; c < self->list + self->count; c++) {
        json_t *entry = json_pack("{s:s, s:i, s:f}", "kernel", candidate_describe(&c->kernel).text,
                                  "fill", c->fill, "flops", c->flops_rate);
        if (json_object_set_new(object, problem_describe(&c->task).text, entry) != 0)
            return false;
    }
    return true;
}

static void read_choice(choice *c, const gpu_target *target, json_t *entry)
{
    const char *name;
    int fill;
    double rate;
    if (!entry ||
        json_unpack(entry, "{s:s, s:i, s:F}", "kernel", &name, "fill", &fill, "flops", &rate) !=
            0 ||
        fill < 0 || fill > FILL_LIMIT || rate < 0)
        return;
    candidate candidates[CANDIDATE_LIMIT];
    for (int i = candidates_list(target, &c->task, candidates) - 1; i >= 0; i--)
        if (strcmp(candidate_describe(&candidates[i]).text, name) == 0)
            *c = (choice){c->task, c->first_op, candidates[i], fill, rate, .settled = true};
}

void choices_read(choice_table *self, const gpu_target *target, const json_t *object)
{
    for (choice *c = self->list; c < self->list + self->count; c++)
        read_choice(c, target, json_object_get(object, problem_describe(&c->task).text));
}

void choices_describe(const choice_table *self, buffer *out)
{
    for (const choice *c = self->list; c < self->list + self->count; c++) {
        buffer_format(out, "%s: %s", problem_describe(&c->task).text,
                      candidate_describe(&c->kernel).text);
        if (c->fill > 0 && !problem_is_attention(&c->task) &&
            c->kernel.tier != VULKAN_TIER_COOPMAT2)
            buffer_format(out, ", splitting up to %d workgroups", c->fill);
        if (c->flops_rate > 0)
            buffer_format(out, ", %.3g TFLOP/s", c->flops_rate * 1e-12);
        buffer_append_text(out, "\n");
    }
}
