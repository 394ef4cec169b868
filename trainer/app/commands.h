/* The commands. Each takes the arguments that follow its name; main.c has their table and help.
 * Results go to standard output, and notes to standard error. */
#ifndef VULKORA_APP_COMMANDS_H
#define VULKORA_APP_COMMANDS_H

#include "base/error.h"

status command_init(int count, char **words, error *err);
status command_train(int count, char **words, error *err);
status command_check(int count, char **words, error *err);
status command_eval(int count, char **words, error *err);
status command_export(int count, char **words, error *err);
status command_generate(int count, char **words, error *err);
status command_chat(int count, char **words, error *err);
status command_gradcheck(int count, char **words, error *err);
status command_devices(int count, char **words, error *err);
status command_bench_train(int count, char **words, error *err);
status command_bench_infer(int count, char **words, error *err);
status command_bench_ops(int count, char **words, error *err);

#endif
