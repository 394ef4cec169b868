/* Lets the interop tests reach the formats library:
 *
 *   formats_driver fetch MODEL             prints the model's folder and its number of tensors
 *   formats_driver copy-adapter FROM TO    prints each module's path and scale */
#include "formats/hub.h"
#include "formats/peft.h"
#include "formats/safetensors.h"

#include <string.h>

static status fetch(const char *name, error *err)
{
    hub_model model;
    safetensors *weights;
    TRY(hub_model_open(name, nullptr, &model, err));
    TRY(hub_model_fetch_weights(&model, err));
    TRY(safetensors_open(model.path.text, &weights, err));
    printf("%s\n%zu\n", model.path.text, safetensors_count(weights));
    safetensors_close(weights);
    return OK;
}

static status copy_adapter(const char *from, const char *to, error *err)
{
    peft_adapter adapter;
    TRY(peft_read(from, &adapter, err));
    for (size_t i = 0; i < adapter.module_count; i++)
        printf("%s %.17g\n", adapter.modules[i].path, adapter.modules[i].scale);
    const status st = peft_write(to, &adapter, err);
    peft_free(&adapter);
    return st;
}

int main(int argc, char **argv)
{
    error err = {"usage: formats_driver fetch MODEL | copy-adapter FROM TO"};
    status st = ERR_USAGE;
    if (argc == 3 && strcmp(argv[1], "fetch") == 0)
        st = fetch(argv[2], &err);
    else if (argc == 4 && strcmp(argv[1], "copy-adapter") == 0)
        st = copy_adapter(argv[2], argv[3], &err);
    if (st != OK)
        fprintf(stderr, "%s\n", err.message);
    return st != OK;
}
