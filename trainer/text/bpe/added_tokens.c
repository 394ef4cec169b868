#include "text/bpe/added_tokens.h"

#include "base/numbers.h"
#include "text/utf8.h"

#include <utf8proc.h>

/* Nodes are numbered from 1, so that 0 means none. */
typedef struct {
    uint32_t child, sibling;
    unsigned char byte;
    added_token token; /* its id is TOKEN_NONE unless a token ends here */
} trie_node;

static trie_node *node_at(const added_set *self, uint32_t number)
{
    return (trie_node *)self->nodes.data + number - 1;
}

/* The node that follows `parent` (0 for the root) on `byte`, or 0. */
static uint32_t find_child(const added_set *self, uint32_t parent, unsigned char byte)
{
    if (parent == 0)
        return self->first[byte];
    uint32_t child = node_at(self, parent)->child;
    while (child && node_at(self, child)->byte != byte)
        child = node_at(self, child)->sibling;
    return child;
}

static uint32_t add_child(added_set *self, uint32_t parent, unsigned char byte)
{
    trie_node *node = buffer_grow(&self->nodes, sizeof *node);
    if (!node)
        return 0;
    uint32_t *head = parent ? &node_at(self, parent)->child : &self->first[byte];
    *node = (trie_node){.sibling = *head, .byte = byte, .token.id = TOKEN_NONE};
    *head = (uint32_t)(self->nodes.size / sizeof *node);
    return *head;
}

status added_set_insert(added_set *self, const char *text, size_t length, added_token token,
                        error *err)
{
    uint32_t node = 0;
    for (size_t at = 0; at < length; at++) {
        const uint32_t child = find_child(self, node, (unsigned char)text[at]);
        node = child ? child : add_child(self, node, (unsigned char)text[at]);
        if (!node)
            return error_memory(err, "reading the added tokens");
    }
    node_at(self, node)->token = token;
    return OK;
}

/* The longest token that begins the text, or nullptr. */
static const added_token *longest_prefix(const added_set *self, const char *text, size_t length,
                                         size_t *matched)
{
    const added_token *found = nullptr;
    uint32_t node = 0;
    for (size_t at = 0; at < length; at++) {
        node = find_child(self, node, (unsigned char)text[at]);
        if (!node)
            break;
        if (node_at(self, node)->token.id != TOKEN_NONE) {
            found = &node_at(self, node)->token;
            *matched = at + 1;
        }
    }
    return found;
}

int32_t added_set_find(const added_set *self, const char *text, size_t length)
{
    size_t matched = 0;
    const added_token *token = longest_prefix(self, text, length, &matched);
    return token && matched == length ? token->id : TOKEN_NONE;
}

void added_set_free(added_set *self)
{
    buffer_free(&self->nodes);
}

/* Unicode's \w: alphabetic characters, marks, digits, connectors and joiners. */
static bool is_word_character(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    const bool enclosed_letter = (code >= 0x24b6 && code <= 0x24e9) ||
                                 (code >= 0x1f130 && code <= 0x1f189 && (code - 0x1f130) % 32 < 26);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d || enclosed_letter;
}

static bool touches_word(const added_scan *scan, size_t start, size_t end)
{
    return (start > 0 && is_word_character(utf8_previous(scan->text, &start))) ||
           (end < scan->length && is_word_character(utf8_next(scan->text, &end)));
}

static bool is_strippable(const added_scan *scan, int32_t code)
{
    return unicode_is_space(code) && !(code == ' ' && scan->spaces_are_marks);
}

/* Widens [start, end) over white space, as the token asks, but not into consumed text. */
static token_span widen(const added_scan *scan, const added_token *token, size_t start, size_t end)
{
    for (size_t at = start; token->lstrip && at > scan->consumed; start = at)
        if (!is_strippable(scan, utf8_previous(scan->text, &at)))
            break;
    for (size_t at = end; token->rstrip && at < scan->length; end = at)
        if (!is_strippable(scan, utf8_next(scan->text, &at)))
            break;
    return (token_span){(uint32_t)start, (uint32_t)end};
}

void added_scan_resume(added_scan *scan)
{
    scan->consumed = widen(scan, &(added_token){.rstrip = scan->strips}, 0, 0).end;
}

bool added_set_next(const added_set *self, added_scan *scan, added_match *out)
{
    if (scan->finished)
        return false;
    out->id = TOKEN_NONE;
    out->span = (token_span){(uint32_t)scan->length, (uint32_t)scan->length};
    size_t at = self->nodes.size > 0 ? scan->searched : scan->length;
    while (at < scan->length && out->id == TOKEN_NONE) {
        size_t matched = 1;
        if (self->first[(unsigned char)scan->text[at]]) {
            const added_token *token =
                longest_prefix(self, scan->text + at, scan->length - at, &matched);
            if (token && !(token->single_word && touches_word(scan, at, at + matched))) {
                out->id = token->id;
                out->span = widen(scan, token, at, at + matched);
                scan->strips = token->rstrip;
            }
        }
        at += matched;
    }
    out->plain = (token_span){(uint32_t)MIN(scan->consumed, out->span.start), out->span.start};
    scan->searched = at;
    scan->consumed = out->span.end;
    scan->finished = out->id == TOKEN_NONE;
    return true;
}
