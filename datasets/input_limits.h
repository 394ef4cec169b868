/* The limits on input, set well above real use. docs/data.md states them. */
#ifndef VULKORA_DATASETS_INPUT_LIMITS_H
#define VULKORA_DATASETS_INPUT_LIMITS_H

constexpr int ROW_MIB_LIMIT = 16;
constexpr int ROW_BYTES_LIMIT = ROW_MIB_LIMIT << 20;
constexpr int ROW_NESTING_LIMIT = 64;     /* arrays and objects, one within another */
constexpr int ROW_VALUES_LIMIT = 1 << 20; /* bounds the memory of a parsed row */
/* Each trained turn renders the messages before it again. */
constexpr int ROW_MESSAGES_LIMIT = 2000;
constexpr int TABLE_COLUMNS_LIMIT = 16384;
constexpr int FOLDER_DEPTH_LIMIT = 16;

#endif
