/* Lets the interop tests reach the weight formats, from standard input to standard output:
 *
 *   blocks_driver decode FORMAT    the format's bytes to f32
 *   blocks_driver encode FORMAT    f32 to the format's bytes */
#include "formats/blocks.h"
#include "formats/weights.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

constexpr size_t CHUNK = 16 * BLOCK_VALUES_LIMIT;

static bool convert(weight_format format, bool encode)
{
    float values[CHUNK];
    uint8_t bytes[sizeof values];
    const size_t block = weight_block_values(format), size = weight_values_bytes(format, block);
    for (size_t count = CHUNK / block; count == CHUNK / block;) {
        if (encode) {
            count = fread(values, block * sizeof *values, count, stdin);
            floats_encode(format, values, count * block, bytes);
            fwrite(bytes, size, count, stdout);
        } else {
            count = fread(bytes, size, count, stdin);
            floats_decode(format, bytes, count * block, values);
            fwrite(values, block * sizeof *values, count, stdout);
        }
    }
    return !ferror(stdin) && fflush(stdout) == 0 && !ferror(stdout);
}

int main(int argc, char **argv)
{
    const bool encode = argc == 3 && strcmp(argv[1], "encode") == 0;
    const bool decode = argc == 3 && strcmp(argv[1], "decode") == 0;
    for (weight_format format = 0; (encode || decode) && format < WEIGHT_FORMAT_COUNT; format++)
        if ((weight_is_float(format) || weight_is_block(format)) &&
            strcasecmp(argv[2], weight_format_name(format)) == 0)
            return !convert(format, encode);
    fputs("usage: blocks_driver decode|encode FORMAT\n", stderr);
    return 1;
}
