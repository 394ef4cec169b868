#include "train/schedule.h"

#include "base/numbers.h"

#include <math.h>

int64_t schedule_total_steps(const train_config *config, int64_t steps_per_epoch)
{
    if (config->max_steps > 0)
        return config->max_steps;
    /* The margin keeps 0.1 epochs of 30 steps from becoming 4. */
    return MAX(1, (int64_t)ceil(config->num_epochs * (double)steps_per_epoch - 1e-9));
}

double schedule_learning_rate(const train_config *config, int64_t step, int64_t total_steps)
{
    const int64_t warmup = config_warmup_steps(config, total_steps);
    if (step < warmup)
        return config->learning_rate * (double)step / (double)warmup;
    const double progress = (double)(step - warmup) / (double)MAX(1, total_steps - warmup);
    const double lowest = config->cosine_min_lr_ratio;
    switch (config->lr_scheduler) {
    case CONFIG_COSINE:
        return config->learning_rate * (lowest + (1 - lowest) * (1 + cos(M_PI * progress)) / 2);
    case CONFIG_LINEAR:
        return config->learning_rate * (1 - progress);
    default:
        return config->learning_rate;
    }
}

update_rule schedule_update_rule(const train_config *config, double learning_rate, int64_t updates)
{
    return (update_rule){.learning_rate = learning_rate,
                         .weight_decay = config->weight_decay,
                         .max_norm = config->max_grad_norm,
                         .beta1 = config->adam_beta1,
                         .beta2 = config->adam_beta2,
                         .epsilon = config->adam_epsilon,
                         .step = updates + 1};
}
