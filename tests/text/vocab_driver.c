/* Lets Python convert tokenizers.
 *
 *   vocab_driver FILE.gguf FOLDER        writes the files that the GGUF stands for
 *   vocab_driver FOLDER FILE.gguf ROWS   writes a GGUF that has no tensors, named as the folder */
#include "base/file.h"
#include "base/json.h"
#include "formats/gguf.h"
#include "text/gguf_tokenizer.h"

#include <stdlib.h>
#include <string.h>

static status write_files(json_t *files, const char *folder, error *err)
{
    TRY(folder_create(folder, err));
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at)) {
        file_path path;
        TRY(path_format(&path, err, "%s/%s", folder, json_object_iter_key(at)));
        TRY(json_write_file(path.text, json_object_iter_value(at), err));
    }
    return OK;
}

static status to_folder(const char *path, const char *folder, error *err)
{
    gguf *file;
    TRY(gguf_open(path, &file, err));
    json_t *files = json_object();
    status st = tokenizer_files_from_gguf(gguf_metadata(file), files, err);
    if (st == OK)
        st = write_files(files, folder, err);
    json_decref(files);
    gguf_close(file);
    return st;
}

static status to_gguf(const char *folder, const char *path, size_t rows, error *err)
{
    const char *slash = strrchr(folder, '/');
    json_t *metadata = json_pack("{ss ss}", "general.architecture", "llama", "general.name",
                                 slash ? slash + 1 : folder);
    file_writer writer;
    status st = tokenizer_files_to_gguf(files_in_folder(folder), rows, metadata, err);
    if (st == OK && (st = file_create(path, &writer, err)) == OK) {
        gguf_write_header(writer.stream, metadata, nullptr, 0);
        st = file_commit(&writer, err);
    }
    json_decref(metadata);
    return st;
}

int main(int argc, char **argv)
{
    error err = {"usage: vocab_driver FILE.gguf FOLDER | FOLDER FILE.gguf ROWS"};
    status st = ERR_USAGE;
    if (argc == 3)
        st = to_folder(argv[1], argv[2], &err);
    if (argc == 4)
        st = to_gguf(argv[1], argv[2], strtoul(argv[3], nullptr, 10), &err);
    if (st != OK)
        fprintf(stderr, "%s\n", err.message);
    return st != OK;
}
