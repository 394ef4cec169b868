#include "app/scoring.h"
#include "support/support.h"

#define CALL(arguments) "<tool_call>\n{\"name\": \"f\", \"arguments\": " arguments "}\n</tool_call>"

static void answers_get_their_verdicts(void **)
{
    static const struct {
        const char *expected, *answer;
        score_kind kind;
        verdict want;
    } cases[] = {
        {"Paris", " Paris\n", SCORE_EXACT_MATCH, VERDICT_RIGHT},
        {"Paris", "paris", SCORE_EXACT_MATCH, VERDICT_WRONG},
        {"Paris", "Paris.", SCORE_EXACT_MATCH, VERDICT_WRONG},
        {"<think>\n\n</think>\n\n4", "<think>2+2</think>4", SCORE_EXACT_MATCH, VERDICT_RIGHT},
        {"{\"a\": 1}", "[2]", SCORE_VALID_JSON, VERDICT_RIGHT},
        {"{\"a\": 1}", "{\"a\": 1} and so", SCORE_VALID_JSON, VERDICT_WRONG},
        {"{\"a\": 1}", "", SCORE_VALID_JSON, VERDICT_WRONG},
        {"42", "{}", SCORE_VALID_JSON, VERDICT_NONE},
        {CALL("{\"a\": 1, \"b\": 2}"), "Sure. " CALL("{\"b\":2.0,\"a\":1}"), SCORE_TOOL_CALL_MATCH,
         VERDICT_RIGHT},
        {CALL("{\"a\": 1}"), CALL("{\"a\": 2}"), SCORE_TOOL_CALL_MATCH, VERDICT_WRONG},
        {CALL("{}") CALL("{}"), CALL("{}"), SCORE_TOOL_CALL_MATCH, VERDICT_WRONG},
        {"{\"name\": \"f\", \"parameters\": {}}", "{\"name\": \"g\", \"parameters\": {}}",
         SCORE_TOOL_CALL_MATCH, VERDICT_WRONG},
        {"No tool is needed.", CALL("{}"), SCORE_TOOL_CALL_MATCH, VERDICT_WRONG},
        {"{\"name\": \"Ann\"}", "{\"name\": \"Ann\"}", SCORE_TOOL_CALL_MATCH, VERDICT_NONE},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (score_answer(cases[i].kind, cases[i].expected, cases[i].answer) != cases[i].want)
            fail_msg("wrong verdict on \"%s\" for \"%s\"", cases[i].answer, cases[i].expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(answers_get_their_verdicts)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
