#include "app/terminal_text.h"

#include "base/system.h"
#include "text/utf8.h"

#include <string.h>

void terminal_print(const char *text, size_t length)
{
    const bool terminal = stream_is_terminal(stdout);
    for (size_t i = 0, valid_end = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)text[i];
        if (i >= valid_end)
            valid_end = i + utf8_valid_length(text + i, length - i);
        if (i == valid_end)
            fputs(UTF8_REPLACEMENT, stdout);
        else if (terminal && byte < ' ' && byte != '\n' && byte != '\t')
            printf("^%c", '@' + byte);
        else
            putchar(byte);
    }
}

void terminal_print_excerpt(const char *text, size_t limit, int indent)
{
    const size_t length = strlen(text);
    const char *end = text + (length > limit ? utf8_complete_length(text, limit) : length);
    for (const char *line_end; (line_end = memchr(text, '\n', (size_t)(end - text)));
         text = line_end + 1) {
        terminal_print(text, (size_t)(line_end - text));
        printf("\n%*s", indent, "");
    }
    terminal_print(text, (size_t)(end - text));
    puts(length > limit ? " [...]" : "");
}
