/* The ends of a step: the loss, its totals and the optimizer. */
#include "reference/ops.h"

#include <math.h>

static double log_sum_exp(const double *values, int count)
{
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    for (int i = 0; i < count; i++)
        sum += exp(values[i] - largest);
    return largest + log(sum);
}

void reference_cross_entropy(const reference *self, const cross_entropy_op *o)
{
    for (int row = 0; row < o->logits.rows; row++) {
        const double *logits = row_of(self, o->logits, row);
        const int32_t *span = integers_of(self, o->target_spans, row);
        const int32_t *tokens = integers_of(self, o->tokens, span[0]);
        const double *weights = row_of(self, o->weights, span[0]);
        const double normalizer = log_sum_exp(logits, o->vocabulary);

        double loss = 0, total_weight = 0;
        for (int n = 0; n < span[1]; n++) {
            loss += weights[n] * (normalizer - logits[tokens[n]]);
            total_weight += weights[n];
        }
        *row_of(self, o->losses, row) = loss;

        double *dlogits = optional_row(self, o->dlogits, row);
        if (!dlogits)
            continue;
        for (int i = 0; i < o->logits.cols; i++)
            dlogits[i] = i < o->vocabulary ? total_weight * exp(logits[i] - normalizer) : 0;
        for (int n = 0; n < span[1]; n++)
            dlogits[tokens[n]] -= weights[n];
    }
}

void reference_sum(const reference *self, const sum_op *o)
{
    const double *x = row_of(self, o->x, 0);
    for (size_t i = 0; i < view_extent(o->x); i++)
        *row_of(self, o->total, 0) += o->squares ? x[i] * x[i] : x[i];
}

void reference_update(const reference *self, const update_op *o)
{
    const update_rule *rule = &o->rule;
    const double norm = sqrt(*row_of(self, o->norm_squared, 0));
    if (!isfinite(norm))
        return;
    const double clip = rule->max_norm > 0 ? fmin(1, rule->max_norm / (norm + 1e-6)) : 1;
    const double m_correction = 1 - pow(rule->beta1, (double)rule->step);
    const double v_correction = 1 - pow(rule->beta2, (double)rule->step);

    const double *gradient = row_of(self, o->gradient, 0);
    double *parameters = row_of(self, o->parameters, 0);
    double *m = optional_row(self, o->m, 0), *v = optional_row(self, o->v, 0);
    for (size_t i = 0; i < view_extent(o->gradient); i++) {
        const double g = clip * gradient[i];
        double direction = g;
        if (m) {
            m[i] = rule->beta1 * m[i] + (1 - rule->beta1) * g;
            v[i] = rule->beta2 * v[i] + (1 - rule->beta2) * g * g;
            direction = m[i] / m_correction / (sqrt(v[i] / v_correction) + rule->epsilon);
        }
        parameters[i] -= rule->learning_rate * (direction + rule->weight_decay * parameters[i]);
    }
}
