/* Any bytes as a chat template: they fail with a message, or render valid UTF-8. */
#include "text/chat_template.h"
#include "text/utf8.h"

#include <stdlib.h>

#define REQUEST                                                                             \
    "{\"messages\": [{\"role\": \"user\", \"content\": \"H\\u00e9 <a>\\n\"},"               \
    "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"id\": \"a1b2c3d4e\"," \
    "\"function\": {\"name\": \"f\", \"arguments\": {\"a\": [1, 2.5, null, true]}}}]},"     \
    "{\"role\": \"tool\", \"content\": \"3\"}], \"tools\": [{\"function\": {\"name\": \"f\"}}]}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static chat_renderer *renderer;
    static json_t *inputs;
    error err = {""};
    if (!renderer) {
        inputs = json_loads(REQUEST, 0, nullptr);
        if (!inputs || chat_renderer_create(&renderer, &err) != OK)
            abort();
    }
    const chat_request request = {.messages = json_object_get(inputs, "messages"),
                                  .tools = json_object_get(inputs, "tools")};
    chat_template *chat;
    chat_text out;
    status st = chat_template_compile("fuzzed", (const char *)data, size, &chat, &err);
    if (st == OK)
        st = chat_render(renderer, chat, &request, &out, &err);
    if (st == OK ? utf8_valid_length(out.text, out.length) < out.length : !err.message[0])
        abort();
    chat_template_free(chat);
    return 0;
}
