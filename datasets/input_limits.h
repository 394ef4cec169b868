/* The limits on input, set well above real use. docs/data.md states them. */
#ifndef VULKORA_DATASETS_INPUT_LIMITS_H
#define VULKORA_DATASETS_INPUT_LIMITS_H

enum {
    ROW_MIB_LIMIT = 16,
    ROW_BYTES_LIMIT = ROW_MIB_LIMIT << 20,
    ROW_NESTING_LIMIT = 64,     /* arrays and objects, one within another */
    ROW_VALUES_LIMIT = 1 << 20, /* bounds the memory of a parsed row */
    ROW_MESSAGES_LIMIT = 2000,  /* each trained turn renders the messages before it again */
    TABLE_COLUMNS_LIMIT = 16384,
    FOLDER_DEPTH_LIMIT = 16,
};

#endif
