/* Unicode's full case mappings, built from utf8proc's simple ones and its case folding. */
#include "text/jinja/strings.h"
#include "text/utf8.h"

#include <utf8proc.h>

constexpr int LONGEST_FOLDING = 4;
constexpr int DOTTED_CAPITAL_I = 0x130;
constexpr int CAPITAL_SIGMA = 0x3a3;
constexpr int FINAL_SIGMA = 0x3c2;

static bool is_upper(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LT ||
           utf8proc_tolower(code) != code;
}

static bool is_lower(int32_t code)
{
    return !is_upper(code) &&
           (utf8proc_category(code) == UTF8PROC_CATEGORY_LL || utf8proc_toupper(code) != code);
}

static bool is_cased(int32_t code)
{
    return is_upper(code) || is_lower(code);
}

/* Appends one character in CASE_LOWER, CASE_UPPER, CASE_TITLE or CASE_FOLDED. */
static void append_in_case(runtime *rt, value *out, int32_t code, letter_case wanted)
{
    int32_t parts[LONGEST_FOLDING];
    size_t count =
        (size_t)utf8proc_decompose_char(code, parts, LONGEST_FOLDING, UTF8PROC_CASEFOLD, nullptr);
    /* A letter that folds to several, as the sharp s does, also has several capitals. */
    const bool expands = wanted == CASE_LOWER ? code == DOTTED_CAPITAL_I
                                              : utf8proc_category(code) != UTF8PROC_CATEGORY_LU;
    if (wanted != CASE_FOLDED && (count == 1 || !expands)) {
        parts[0] = code;
        count = 1;
    }
    for (size_t i = 0; i < count; i++) {
        if (wanted == CASE_LOWER)
            parts[i] = utf8proc_tolower(parts[i]);
        else if (wanted == CASE_UPPER)
            parts[i] = utf8proc_toupper(parts[i]);
        else if (wanted == CASE_TITLE && i == 0)
            parts[i] = utf8proc_totitle(parts[i]);
        string_append_code(rt, out, parts[i]);
    }
}

static letter_case case_of_character(letter_case wanted, int32_t code, bool is_first,
                                     bool after_cased)
{
    if (wanted == CASE_CAPITALIZED)
        return is_first ? CASE_TITLE : CASE_LOWER;
    if (wanted == CASE_TITLE)
        return after_cased ? CASE_LOWER : CASE_TITLE;
    if (wanted == CASE_SWAPPED)
        return is_upper(code) ? CASE_LOWER : CASE_UPPER;
    return wanted;
}

value string_in_case(runtime *rt, value string, letter_case wanted)
{
    value out = LITERAL("");
    bool after_cased = false;
    for (size_t at = 0; at < string.length && jinja_spend(rt, 4);) {
        const bool is_first = at == 0;
        int32_t code = utf8_next(string.text, &at);
        const letter_case here = case_of_character(wanted, code, is_first, after_cased);
        size_t ahead = at;
        if (code == CAPITAL_SIGMA && here == CASE_LOWER && after_cased &&
            (at == string.length || !is_cased(utf8_next(string.text, &ahead))))
            code = FINAL_SIGMA;
        append_in_case(rt, &out, code, here);
        after_cased = is_cased(code);
    }
    out.markup = string.markup;
    return out;
}

bool string_has_case(runtime *rt, value string, letter_case wanted)
{
    bool any_cased = false, after_cased = false;
    for (size_t at = 0; at < string.length && jinja_spend(rt, 2);) {
        const int32_t code = utf8_next(string.text, &at);
        const bool wants_upper = wanted == CASE_TITLE ? !after_cased : wanted == CASE_UPPER;
        after_cased = is_cased(code);
        if (after_cased && is_upper(code) != wants_upper)
            return false;
        any_cased = any_cased || after_cased;
    }
    return any_cased;
}
