#include "datasets/forest.h"

#include "base/arena.h"
#include "base/numbers.h"

#include <stdlib.h>

typedef struct {
    forest_path path;
    int shared;      /* leading rows that the branch before it has too */
    int targets;     /* when it opens a pass */
    int new_targets; /* at most this many more, when it follows the branch before it */
} branch;

/* One of a row's targets, chained to the next of that row. */
typedef struct {
    int32_t token, next;
    float weight;
} target_link;

constexpr int NO_LINK = -1;

struct forest_builder {
    arena memory;
    int pass_rows;
    bool share_prefixes;

    branch *branches, *sort_scratch;
    size_t branch_count, next_branch;
    int longest;
    int even_rows; /* the smallest limit on rows that needs no further pass */

    int32_t *tokens, *positions, *ends; /* [pass_rows] */
    int32_t *row_at_depth;              /* [pass_rows] the rows of the latest branch */
    int32_t *first_link;                /* [pass_rows] */
    target_link *links;
    int link_count;
    loss_target *targets;
    token_forest pass;
};

status forest_builder_create(int pass_rows, size_t path_limit, bool share_prefixes,
                             forest_builder **out, error *err)
{
    forest_builder *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "reserving a step");
    self->pass_rows = pass_rows;
    self->share_prefixes = share_prefixes;
    arena *memory = &self->memory;
    const size_t rows = (size_t)pass_rows;
    self->branches = arena_alloc(memory, path_limit, sizeof(branch));
    self->sort_scratch = arena_alloc(memory, path_limit, sizeof(branch));
    self->links = arena_alloc(memory, TARGETS_PER_ROW_LIMIT * rows, sizeof(target_link));
    self->targets = arena_alloc(memory, TARGETS_PER_ROW_LIMIT * rows, sizeof(loss_target));
    self->tokens = arena_alloc(memory, 5 * rows, sizeof(int32_t));
    if (!self->branches || !self->sort_scratch || !self->links || !self->targets || !self->tokens) {
        forest_builder_free(self);
        *out = nullptr;
        return error_memory(err, "reserving a step");
    }
    self->positions = self->tokens + rows;
    self->ends = self->positions + rows;
    self->row_at_depth = self->ends + rows;
    self->first_link = self->row_at_depth + rows;
    return OK;
}

void forest_builder_free(forest_builder *self)
{
    if (self)
        arena_free(&self->memory);
    free(self);
}

static int common_rows(const forest_path *a, const forest_path *b)
{
    const int limit = MIN(a->rows, b->rows);
    int rows = 0;
    while (rows < limit && a->tokens[rows] == b->tokens[rows])
        rows++;
    return rows;
}

static bool comes_before(const forest_path *a, const forest_path *b)
{
    const int common = common_rows(a, b);
    if (common == a->rows || common == b->rows)
        return a->rows < b->rows;
    return a->tokens[common] < b->tokens[common];
}

/* A merge sort, since qsort may allocate and leaves ties in an order of its own. */
static void sort_branches(branch *items, branch *scratch, size_t count)
{
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            const size_t middle = MIN(start + width, count);
            const size_t end = MIN(start + 2 * width, count);
            size_t left = start;
            size_t right = middle;
            for (size_t i = start; i < end; i++) {
                const bool take_right =
                    left == middle ||
                    (right < end && comes_before(&items[right].path, &items[left].path));
                scratch[i] = take_right ? items[right++] : items[left++];
            }
        }
        memcpy(items, scratch, count * sizeof *items);
    }
}

/* `before` is nullptr where no rows are shared. */
static void measure_branch(branch *self, const forest_path *before)
{
    self->shared = before ? common_rows(before, &self->path) : 0;
    for (int i = 0; i < self->path.rows; i++) {
        if (self->path.next[i] == NO_LOSS)
            continue;
        self->targets++;
        if (!before || i >= self->shared || before->next[i] != self->path.next[i])
            self->new_targets++;
    }
}

/* The index past the last branch that fits into a pass which `first` opens. */
static size_t pass_end(const forest_builder *self, size_t first, int row_limit)
{
    int64_t rows = self->branches[first].path.rows;
    int64_t targets = self->branches[first].targets;
    size_t end = first + 1;
    for (; end < self->branch_count; end++) {
        const branch *next = &self->branches[end];
        rows += next->path.rows - next->shared;
        targets += next->new_targets;
        if (rows > row_limit || targets > (int64_t)TARGETS_PER_ROW_LIMIT * self->pass_rows)
            break;
    }
    return end;
}

static int64_t count_passes(const forest_builder *self, int row_limit)
{
    int64_t passes = 0;
    for (size_t first = 0; first < self->branch_count; first = pass_end(self, first, row_limit))
        passes++;
    return passes;
}

/* A branch that opens a pass repeats the rows that it could have shared. */
static int64_t count_rows(const forest_builder *self, int row_limit)
{
    int64_t rows = 0;
    for (size_t i = 0; i < self->branch_count; i++)
        rows += self->branches[i].path.rows - self->branches[i].shared;
    for (size_t first = 0; first < self->branch_count; first = pass_end(self, first, row_limit))
        rows += self->branches[first].shared;
    return rows;
}

/* The smallest limit on a pass's rows that keeps a cost within `allowed`. */
static int smallest_limit(const forest_builder *self, int64_t (*cost)(const forest_builder *, int),
                          int64_t allowed)
{
    int low = self->longest;
    int high = self->pass_rows;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (cost(self, middle) <= allowed)
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

int forest_sharing_rows(const forest_builder *self)
{
    const int64_t fewest = count_rows(self, self->pass_rows);
    const int rows = smallest_limit(self, count_rows, fewest + fewest / 20);
    return rows > self->longest ? rows : 0;
}

void forest_begin(forest_builder *self, const forest_path *paths, size_t count)
{
    self->branch_count = count;
    self->next_branch = 0;
    self->longest = 0;
    for (size_t i = 0; i < count; i++) {
        self->branches[i] = (branch){.path = paths[i]};
        self->longest = MAX(self->longest, paths[i].rows);
    }
    if (self->share_prefixes)
        sort_branches(self->branches, self->sort_scratch, count);
    for (size_t i = 0; i < count; i++) {
        const bool shares = self->share_prefixes && i > 0;
        measure_branch(&self->branches[i], shares ? &self->branches[i - 1].path : nullptr);
    }
    self->even_rows = smallest_limit(self, count_passes, count_passes(self, self->pass_rows));
}

static void add_target(forest_builder *self, int32_t row, int32_t token)
{
    int32_t *link = &self->first_link[row];
    while (*link != NO_LINK && self->links[*link].token != token)
        link = &self->links[*link].next;
    if (*link == NO_LINK) {
        *link = self->link_count++;
        self->links[*link] = (target_link){.token = token, .next = NO_LINK};
    }
    self->links[*link].weight += 1;
}

static void add_path(forest_builder *self, const forest_path *path, int shared)
{
    for (int depth = shared; depth < path->rows; depth++) {
        const int row = self->pass.rows++;
        self->tokens[row] = path->tokens[depth];
        self->positions[row] = depth;
        self->first_link[row] = NO_LINK;
        self->row_at_depth[depth] = row;
    }
    for (int depth = 0; depth < path->rows; depth++) {
        const int32_t row = self->row_at_depth[depth];
        self->ends[row] = self->pass.rows;
        if (path->next[depth] != NO_LOSS)
            add_target(self, row, path->next[depth]);
    }
}

static void list_targets(forest_builder *self)
{
    for (int32_t row = 0; row < self->pass.rows; row++) {
        for (int32_t at = self->first_link[row]; at != NO_LINK; at = self->links[at].next) {
            const target_link *link = &self->links[at];
            self->targets[self->pass.target_count++] =
                (loss_target){row, link->token, link->weight};
        }
    }
}

const token_forest *forest_next_pass(forest_builder *self)
{
    const size_t first = self->next_branch;
    if (first == self->branch_count)
        return nullptr;
    self->next_branch = pass_end(self, first, self->even_rows);
    self->link_count = 0;
    self->pass = (token_forest){
        .tokens = self->tokens,
        .positions = self->positions,
        .ends = self->ends,
        .targets = self->targets,
    };
    for (size_t i = first; i < self->next_branch; i++)
        add_path(self, &self->branches[i].path, i == first ? 0 : self->branches[i].shared);
    list_targets(self);
    return &self->pass;
}
