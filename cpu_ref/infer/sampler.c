#include "infer/sampler.h"

#include <math.h>

/* A million tokens this unlikely, beside the likeliest, would together be picked once in 10^7. */
static const float NEGLIGIBLE_LOG_WEIGHT = -30;

static int32_t likeliest(const float *logits, int vocabulary)
{
    float largest = -INFINITY;
    int not_numbers = 0;
#pragma omp simd reduction(max : largest) reduction(+ : not_numbers)
    for (int i = 0; i < vocabulary; i++) {
        largest = logits[i] > largest ? logits[i] : largest;
        not_numbers += isnan(logits[i]) != 0;
    }
    if (not_numbers > 0 || !isfinite(largest))
        return -1;
    int32_t token = 0;
    while (logits[token] != largest)
        token++;
    return token;
}

static void swap(candidate *a, candidate *b)
{
    const candidate kept = *a;
    *a = *b;
    *b = kept;
}

static void sift_down(candidate *heap, int count, int parent)
{
    for (int child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && heap[child + 1].weight > heap[child].weight;
        if (heap[parent].weight >= heap[child].weight)
            return;
        swap(&heap[parent], &heap[child]);
    }
}

/* Moves the heaviest candidates to the end of the array, heaviest last, until `most` are there or
 * they weigh `enough`. Returns how many, and their weight. */
static int take_heaviest(candidate *items, int count, int most, double enough, double *weight)
{
    for (int parent = count / 2 - 1; parent >= 0; parent--)
        sift_down(items, count, parent);
    int taken = 0;
    for (*weight = 0; taken < count && taken < most && *weight < enough; taken++) {
        *weight += items[0].weight;
        swap(&items[0], &items[count - 1 - taken]);
        sift_down(items, count - 1 - taken, 0);
    }
    return taken;
}

int32_t sample_token(const float *logits, int vocabulary, const sampling *settings,
                     random_stream *random, candidate *scratch)
{
    const int32_t best = likeliest(logits, vocabulary);
    if (best < 0 || settings->temperature == 0)
        return best;

    int count = 0;
    double total = 0;
    for (int32_t token = 0; token < vocabulary; token++) {
        const float log_weight = (float)((logits[token] - logits[best]) / settings->temperature);
        if (log_weight > NEGLIGIBLE_LOG_WEIGHT) {
            scratch[count] = (candidate){expf(log_weight), token};
            total += scratch[count++].weight;
        }
    }
    candidate *const end = scratch + count;
    if (settings->top_k > 0 && settings->top_k < count)
        count = take_heaviest(scratch, count, settings->top_k, INFINITY, &total);
    if (settings->top_p > 0 && settings->top_p < 1)
        count = take_heaviest(end - count, count, count, settings->top_p * total, &total);

    double remaining = random_uniform(random) * total;
    for (const candidate *item = end - count; item < end; item++) {
        remaining -= item->weight;
        if (remaining < 0)
            return item->token;
    }
    return best;
}
