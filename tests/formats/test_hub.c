#include "base/numbers.h"
#include "base/random.h"
#include "formats/hub.h"
#include "formats/mock_hub.h"
#include "support/support.h"

#include <stdlib.h>
#include <unistd.h>

#define MODEL "owner/model"
#define NEWER_COMMIT "fedcba9876543210fedcba9876543210fedcba98"

static char weights[100000];
static hub_model model;

static void add_text(const char *repo, const char *name, const char *text)
{
    mock_hub_add(repo, name, text, strlen(text), false);
}

static int set_up(void **)
{
    random_stream random = {.seed = 1};
    for (size_t i = 0; i < sizeof weights; i++)
        weights[i] = (char)random_bits(&random);
    mock_hub_reset();
    add_text(MODEL, "config.json", "{}\n");
    add_text(MODEL, "tokenizer.json", "");
    add_text(MODEL, "pytorch_model.bin", "never wanted");
    mock_hub_add(MODEL, "model.safetensors", weights, sizeof weights, true);
    return 0;
}

static file_path joined(const char *folder, const char *name)
{
    file_path path;
    assert_ok(path_format(&path, &test_error, "%s/%s", folder, name));
    return path;
}

static bool model_has(const char *name)
{
    return path_is_file(joined(model.path.text, name).text);
}

static void assert_holds(const char *path, const void *bytes, size_t size)
{
    mapped_file file;
    assert_ok(file_map(path, &file, &test_error));
    assert_int_equal(file.size, size);
    assert_memory_equal(file.data, bytes, size);
    file_unmap(&file);
}

static status fetch_model(const char *id)
{
    TRY(hub_model_open(id, nullptr, &model, &test_error));
    return hub_model_fetch_weights(&model, &test_error);
}

static void assert_model_comes_whole(void)
{
    assert_ok(fetch_model(MODEL));
    assert_holds(joined(model.path.text, "model.safetensors").text, weights, sizeof weights);
}

static void a_model_comes_in_two_stages_into_the_standard_layout(void **)
{
    assert_ok(hub_model_open(MODEL, nullptr, &model, &test_error));
    assert_true(model_has("config.json") && model_has("tokenizer.json"));
    assert_int_equal(mock_hub.large_bytes_sent, 0);
    assert_model_comes_whole();
    assert_false(model_has("pytorch_model.bin"));

    const file_path repo = joined(getenv("HF_HOME"), "hub/models--owner--model");
    assert_string_equal(model.path.text, joined(repo.text, "snapshots/" MOCK_COMMIT).text);
    assert_holds(joined(repo.text, "refs/main").text, MOCK_COMMIT, strlen(MOCK_COMMIT));
    char target[128] = "";
    assert_true(readlink(joined(model.path.text, "config.json").text, target, 127) > 0);
    /* As `git hash-object` gives it. */
    assert_string_equal(target, "../../blobs/0967ef424bce6791893e9a57bb952f80fd536e93");
}

static void what_is_cached_is_not_fetched_again(void **)
{
    assert_model_comes_whole();
    mock_hub.requests = 0;
    assert_model_comes_whole();
    assert_int_equal(mock_hub.requests, 2); /* config.json's headers, and its redirect */

    mock_hub.commit = NEWER_COMMIT;
    assert_model_comes_whole();
    assert_string_equal(model.commit, NEWER_COMMIT);
    assert_int_equal(mock_hub.large_bytes_sent, sizeof weights);
}

static void the_cache_serves_when_the_hub_cannot(void **)
{
    setenv("HF_HUB_OFFLINE", "1", 1);
    assert_refused(fetch_model(MODEL), "not in the cache");
    assert_int_equal(mock_hub.requests, 0);
    unsetenv("HF_HUB_OFFLINE");
    assert_ok(hub_model_open(MODEL, nullptr, &model, &test_error));
    setenv("HF_HUB_OFFLINE", "True", 1);
    assert_refused(fetch_model(MODEL), "the weights of owner/model are not in the cache");
    unsetenv("HF_HUB_OFFLINE");
    assert_model_comes_whole();

    mock_hub.hang_up = true;
    assert_model_comes_whole();
    assert_ok(hub_model_open(MODEL, MOCK_COMMIT, &model, &test_error));
    assert_refused(fetch_model("owner/other"), "cannot get owner/other (main) from the Hub");
    mock_hub = (mock_hub_state){.commit = MOCK_COMMIT, .server_errors = 1};
    assert_model_comes_whole();
}

static void a_broken_download_continues_where_it_stopped(void **)
{
    mock_hub.server_errors = 1;
    mock_hub.cut_after = sizeof weights / 10;
    mock_hub.bodies_allowed = 4;
    assert_refused(fetch_model(MODEL), "run again to continue");
    assert_false(model_has("model.safetensors"));
    mock_hub.hang_up = false;
    assert_model_comes_whole();
    assert_int_equal(mock_hub.large_bytes_sent, sizeof weights);
}

static void leave_a_part(void)
{
    mock_hub.cut_after = sizeof weights / 2;
    mock_hub.bodies_allowed = 1;
    assert_refused(fetch_model(MODEL), "cannot download model.safetensors");
    mock_hub = (mock_hub_state){.commit = MOCK_COMMIT};
}

static void a_server_without_ranges_starts_again(void **)
{
    leave_a_part();
    mock_hub.ignore_ranges = true;
    assert_model_comes_whole();
    assert_int_equal(mock_hub.large_bytes_sent, sizeof weights);
}

static void damaged_contents_never_enter_the_cache(void **)
{
    mock_hub.corrupt = true;
    assert_refused(fetch_model(MODEL), "does not match its hash");
    assert_false(model_has("model.safetensors"));
    leave_a_part();
    assert_model_comes_whole();

    add_text("owner/forged", "config.json", "{}");
    mock_hub.forged_etag = MOCK_COMMIT;
    assert_refused(fetch_model("owner/forged"), "does not match its hash");
}

static void the_token_goes_to_the_hub_alone(void **)
{
    mock_hub.required_token = "hf_made_up";
    assert_refused(fetch_model(MODEL), "gated; accept its terms on its Hub page, and set HF_TOKEN");
    setenv("HF_TOKEN", "hf_made_up\r\nX-Other: header", 1);
    assert_refused(fetch_model(MODEL), "HF_TOKEN must hold");
    assert_null(strstr(test_error.message, "hf_made_up"));
    setenv("HF_TOKEN", "hf_made_up", 1);
    assert_ok(hub_model_open(MODEL, nullptr, &model, &test_error));

    unsetenv("HF_TOKEN");
    const char *saved = "hf_made_up\r\n";
    assert_ok(
        file_write(joined(getenv("HF_HOME"), "token").text, saved, strlen(saved), &test_error));
    assert_model_comes_whole();
    assert_true(mock_hub.tokens_at_hub > 0);
    assert_int_equal(mock_hub.tokens_at_storage, 0);
}

static void shards_come_through_their_index(void **)
{
    add_text("owner/big", "config.json", "{}");
    assert_refused(fetch_model("owner/big"), "with safetensors weights");
    mock_hub.commit = NEWER_COMMIT;
    add_text("owner/big", "model.safetensors.index.json",
             "{\"weight_map\": {\"a\": \"one\", \"b\": \"two\", \"c\": \"one\"}}");
    mock_hub_add("owner/big", "one", weights, 10, true);
    mock_hub_add("owner/big", "two", weights, 20, true);
    assert_ok(fetch_model("owner/big"));
    assert_true(model_has("one") && model_has("two"));
    assert_int_equal(mock_hub.large_bytes_sent, 30);
}

static void a_dataset_is_listed_and_fetched(void **)
{
    add_text("datasets/owner/set", "z.jsonl", "{}");
    add_text("datasets/owner/set", "README.md", "");
    mock_hub_add("datasets/owner/set", "data/a b#1%é.parquet", weights, 50, true);
    for (int offline = 0; offline < 2; offline++) {
        mock_hub.hang_up = offline;
        hub_repo *repo;
        assert_ok(hub_repo_open(HUB_DATASET, "owner/set", "refs/pr/1", &repo, &test_error));
        const char *const *names;
        size_t count;
        assert_ok(hub_repo_list(repo, &names, &count, &test_error));
        assert_int_equal(count, 3);
        file_path path;
        assert_ok(hub_repo_fetch(repo, names[1], &path, &test_error));
        assert_true(path_has_suffix(path.text, "/data/a b#1%é.parquet"));
        assert_holds(path.text, weights, 50);
        assert_refused(hub_repo_fetch(repo, "absent", &path, &test_error),
                       offline ? "not in the cache" : "has no file absent");
        hub_repo_close(repo);
    }
}

static void names_from_the_server_stay_in_the_cache(void **)
{
    mock_hub.commit = "../../../../escaped";
    assert_refused(fetch_model(MODEL), "names no commit");
    mock_hub.commit = MOCK_COMMIT;
    mock_hub.forged_etag = "../../../escaped";
    assert_refused(fetch_model(MODEL), "no usable ETag");
    mock_hub.forged_etag = nullptr;

    char local[256];
    snprintf(local, sizeof local, "file://%s", scratch_path("local"));
    mock_hub.forged_redirect = local;
    assert_refused(fetch_model(MODEL), "not HTTPS");

    add_text("owner/bad", "config.json", "{}");
    add_text("owner/bad", "model.safetensors.index.json", "{\"weight_map\": {\"a\": \"../x\"}}");
    assert_refused(fetch_model("owner/bad"), "inside the model's folder");

    add_text("datasets/owner/set", "../../escaped", "");
    hub_repo *repo;
    assert_ok(hub_repo_open(HUB_DATASET, "owner/set", nullptr, &repo, &test_error));
    const char *const *names;
    size_t count;
    assert_refused(hub_repo_list(repo, &names, &count, &test_error), "leads outside");
    file_path path;
    assert_refused(hub_repo_fetch(repo, "../../escaped", &path, &test_error), "leads outside");
    hub_repo_close(repo);
}

static void wrong_names_are_explained(void **)
{
    assert_refused(fetch_model("owner/modle"), "check the spelling");
    assert_refused(fetch_model("./no/such/folder"), "is no folder");
    assert_refused(fetch_model(scratch_file("here/config.json", "{}")), "name the model's folder");
    assert_refused(hub_model_open(MODEL, "absent", &model, &test_error), "no such branch");
    assert_refused(hub_model_open(MODEL, "../x", &model, &test_error), "not a branch");
    add_text("owner/adapter", "adapter_config.json", "{}");
    assert_refused(fetch_model("owner/adapter"), "has no file config.json");

    mock_hub.requests = 0;
    assert_ok(fetch_model(scratch_path("here")));
    assert_string_equal(model.path.text, scratch_path("here"));
    assert_int_equal(mock_hub.requests, 0);

    assert_true(hub_is_repo_id("gpt2") && hub_is_repo_id("Qwen/Qwen2.5-0.5B"));
    const char *others[] = {"", "/a", "a/", "a/b/c", "../a", "a/..", "a b", "a--b/c", "a/b?c"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(hub_is_repo_id(others[i]));
}

#define GGUFS "owner/model-GGUF"

static void add_ggufs(void)
{
    static const char *const names[] = {"m-Q4_K_M.gguf",
                                        "m-Q4_K.gguf",
                                        "m-BF16.gguf",
                                        "m.f16.GGUF",
                                        "mmproj-m-F16.gguf",
                                        "m-imatrix.gguf",
                                        "m-UD-Q4_K_XL.gguf",
                                        "m-Q4_K_XL.gguf",
                                        "m-UD-IQ4_XS.gguf",
                                        "m_q5_0-imatrix.gguf",
                                        "m-1B-Q4_0.gguf",
                                        "m-3B-Q4_0.gguf",
                                        "old/m-Q4_K.gguf.part1",
                                        "unnamed.gguf",
                                        "Q8_0/m-Q8_0-00001-of-00002.gguf",
                                        "Q8_0/m-Q8_0-00002-of-00002.gguf",
                                        "m-Q6_K-00001-of-00002.gguf"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        mock_hub_add(GGUFS, names[i], weights + i, 10, true);
}

static void assert_picks(const char *name, const char *file)
{
    assert_ok(fetch_model(name));
    assert_true(model.is_gguf && path_is_file(model.path.text));
    assert_string_equal(strstr(model.path.text, MOCK_COMMIT) + sizeof MOCK_COMMIT, file);
}

static void a_tag_picks_one_gguf(void **)
{
    add_ggufs();
    assert_picks("hf.co/" GGUFS ":q4_k_m", "m-Q4_K_M.gguf");
    assert_string_equal(model.id, GGUFS ":q4_k_m");
    assert_string_equal(model.commit, MOCK_COMMIT);
    assert_int_equal(mock_hub.large_bytes_sent, 10);
    assert_picks(GGUFS ":Q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf");
    assert_int_equal(mock_hub.large_bytes_sent, 30);

    assert_picks("huggingface.co/" GGUFS ":Q4_K", "m-Q4_K.gguf");
    assert_picks(GGUFS ":F16", "m.f16.GGUF");
    assert_picks(GGUFS ":Q4_K_XL", "m-Q4_K_XL.gguf");
    assert_picks(GGUFS ":UD-Q4_K_XL", "m-UD-Q4_K_XL.gguf");
    assert_picks(GGUFS ":IQ4_XS", "m-UD-IQ4_XS.gguf");
    assert_picks(GGUFS ":Q5_0", "m_q5_0-imatrix.gguf");
    assert_picks(GGUFS ":3B-Q4_0", "m-3B-Q4_0.gguf");
    assert_picks(GGUFS ":unnamed.gguf", "unnamed.gguf");
    assert_picks(GGUFS ":m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf");
}

static void a_wrong_tag_or_none_is_explained(void **)
{
    add_ggufs();
    assert_refused(fetch_model(GGUFS ":Q5_K_M"),
                   "no GGUF named Q5_K_M; its types are Q8_0, Q4_0, BF16, Q4_K, Q4_K_M, Q4_K_XL, "
                   "Q6_K, UD-IQ4_XS, UD-Q4_K_XL, f16, q5_0, unnamed.gguf");
    assert_refused(fetch_model(GGUFS ":Q4_0"), "m-1B-Q4_0.gguf, m-3B-Q4_0.gguf; its types are");
    assert_refused(fetch_model(GGUFS ":"), "owner/name:TYPE");
    assert_refused(fetch_model(MODEL ":Q4_0"), "has no GGUF model; leave out :Q4_0");
    assert_refused(fetch_model(GGUFS), "name one as " GGUFS ":TYPE; its types are Q8_0");
    assert_int_equal(mock_hub.large_bytes_sent, 0);
    assert_refused(fetch_model(GGUFS ":Q6_K"), "has no file m-Q6_K-00002-of-00002.gguf");

    mock_hub.commit = NEWER_COMMIT;
    add_text(GGUFS, "config.json", "{}");
    assert_refused(fetch_model(GGUFS), ":TYPE");
    mock_hub.commit = "1111111111111111111111111111111111111111";
    add_text(GGUFS, "tokenizer.json", "{}");
    assert_refused(fetch_model(GGUFS), ":TYPE");
}

static void a_cached_gguf_serves_offline(void **)
{
    add_ggufs();
    assert_ok(fetch_model(GGUFS ":Q8_0"));
    mock_hub.hang_up = true;
    assert_picks(GGUFS ":q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf");
    setenv("HF_HUB_OFFLINE", "1", 1);
    assert_refused(fetch_model(GGUFS ":BF16"), "m-BF16.gguf of " GGUFS " is not in the cache");

    /* Other programs save no list of the files. */
    assert_ok(path_remove(joined(getenv("HF_HOME"), "hub/models--owner--model-GGUF/trees").text,
                          &test_error));
    assert_picks(GGUFS ":Q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf");
    assert_refused(fetch_model(GGUFS ":BF16"), "that the cache knows of; its types are Q8_0");
}

static void a_local_gguf_is_known_by_its_suffix_or_its_start(void **)
{
    const char *const files[][2] = {{"model.GGuf", ""}, {"sha256-0123", "GGUF and more"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(fetch_model(scratch_file(files[i][0], files[i][1])));
        assert_true(model.is_gguf);
        assert_string_equal(model.path.text, scratch_path(files[i][0]));
        assert_string_equal(model.id, "");
    }
    assert_refused(fetch_model(scratch_file("short", "GGU")), "cannot be read as a GGUF");
    assert_refused(fetch_model("./absent.gguf"), "is no file");
    assert_int_equal(mock_hub.requests, 0);
    assert_refused(fetch_model("models/absent.gguf"), "is not a local file");
    assert_ok(fetch_model("hf.co/" MODEL));
    assert_false(model.is_gguf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_model_comes_in_two_stages_into_the_standard_layout, set_up),
        cmocka_unit_test_setup(what_is_cached_is_not_fetched_again, set_up),
        cmocka_unit_test_setup(the_cache_serves_when_the_hub_cannot, set_up),
        cmocka_unit_test_setup(a_broken_download_continues_where_it_stopped, set_up),
        cmocka_unit_test_setup(a_server_without_ranges_starts_again, set_up),
        cmocka_unit_test_setup(damaged_contents_never_enter_the_cache, set_up),
        cmocka_unit_test_setup(the_token_goes_to_the_hub_alone, set_up),
        cmocka_unit_test_setup(shards_come_through_their_index, set_up),
        cmocka_unit_test_setup(a_dataset_is_listed_and_fetched, set_up),
        cmocka_unit_test_setup(names_from_the_server_stay_in_the_cache, set_up),
        cmocka_unit_test_setup(wrong_names_are_explained, set_up),
        cmocka_unit_test_setup(a_tag_picks_one_gguf, set_up),
        cmocka_unit_test_setup(a_wrong_tag_or_none_is_explained, set_up),
        cmocka_unit_test_setup(a_cached_gguf_serves_offline, set_up),
        cmocka_unit_test_setup(a_local_gguf_is_known_by_its_suffix_or_its_start, set_up),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
