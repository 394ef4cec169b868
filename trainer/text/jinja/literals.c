/* String and number literals, which follow Python's rules. */
#include "text/jinja/lexer.h"
#include "text/jinja/strings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

static bool is_digit_of(char character, int base)
{
    return base == 16 ? isxdigit((unsigned char)character)
                      : character >= '0' && character < '0' + base;
}

/* Reads between `fewest` and `most` digits as the number of a character. */
static void read_numeric_escape(runtime *rt, value *out, const char **at, int base, size_t fewest,
                                size_t most)
{
    char digits[9] = "";
    size_t count = 0;
    while (count < most && is_digit_of(**at, base))
        digits[count++] = *(*at)++;
    const long long code = strtoll(digits, nullptr, base);
    if (count < fewest || code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        jinja_fail(rt, "an escape in this string is not a character");
    else
        string_append_code(rt, out, (int32_t)code);
}

/* `*at` is just past the backslash. */
static void read_escape(runtime *rt, value *out, const char **at)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char letter = **at;
    const char *simple = strchr(letters, letter);
    if (simple || letter == '\n') {
        ++*at;
        if (simple)
            string_append_code(rt, out, meanings[simple - letters]);
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
        const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
        ++*at;
        read_numeric_escape(rt, out, at, 16, digits, digits);
    } else if (is_digit_of(letter, 8)) {
        read_numeric_escape(rt, out, at, 8, 1, 3);
    } else if (letter == 'N') {
        jinja_fail(rt, "\\N escapes are not supported; write the character itself");
    } else {
        string_append(rt, out, LITERAL("\\"));
    }
}

value jinja_lex_string(runtime *rt, const char **at)
{
    const char stops[] = {*(*at)++, '\\', '\0'};
    value out = LITERAL("");
    for (;;) {
        const size_t plain = strcspn(*at, stops);
        string_append(rt, &out, string_value(*at, plain));
        *at += plain;
        if (**at == '\0' || (**at == '\\' && (*at)[1] == '\0'))
            return jinja_fail(rt, "this string has no closing quote");
        if (*(*at)++ != '\\')
            return out;
        read_escape(rt, &out, at);
    }
}

/* Copies digits, leaving out the single underscores that may stand before them. */
static void read_digits(runtime *rt, value *out, const char **at, int base)
{
    while (is_digit_of((*at)[**at == '_'], base)) {
        *at += **at == '_';
        string_append_code(rt, out, *(*at)++);
    }
}

/* Copies a fraction and an exponent, where they stand. */
static void read_real_tail(runtime *rt, value *out, const char **at)
{
    if (**at == '.' && is_digit_of((*at)[1], 10)) {
        string_append_code(rt, out, *(*at)++);
        read_digits(rt, out, at, 10);
    }
    if (**at != 'e' && **at != 'E')
        return;
    const size_t marks = 1 + ((*at)[1] == '+' || (*at)[1] == '-');
    if (is_digit_of((*at)[marks], 10)) {
        string_append(rt, out, string_value(*at, marks));
        *at += marks;
        read_digits(rt, out, at, 10);
    }
}

value jinja_lex_number(runtime *rt, const char **at, bool integer_only)
{
    const int prefix = **at == '0' ? tolower((unsigned char)(*at)[1]) : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    if (base != 10 && is_digit_of((*at)[2], base))
        *at += 2;
    else
        base = 10;
    value text = LITERAL("");
    read_digits(rt, &text, at, base);
    const size_t whole = text.length;
    if (base == 10 && !integer_only)
        read_real_tail(rt, &text, at);
    const char *digits = string_terminated(rt, text);
    if (text.length > whole)
        return float_value(strtod(digits, nullptr));
    errno = 0;
    const int64_t integer = strtoll(digits, nullptr, base);
    return errno == ERANGE ? jinja_fail(rt, "an integer needs over 64 bits") : int_value(integer);
}
