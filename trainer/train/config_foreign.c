/* Axolotl's keys that have no field here: those that cannot change the result, and those that pass
 * only while they are off. */
#include "train/config_keys.h"

#define ANY "*"
#define OFF "false no off none 0 0.0"
#define ON "true yes on"

const foreign_keys CONFIG_FOREIGN_KEYS[] = {
    /* Kernels, memory and number types, which the planner and `precision` decide. */
    {"gradient_checkpointing gradient_checkpointing_kwargs selective_checkpointing "
     "activation_offloading layer_offloading bf16 bfloat16 fp16 float16 tf32 torch_dtype "
     "attn_implementation flash_attention flash_attn_* flash_optimum xformers_attention "
     "sdp_attention sdpa_varlen flex_attention flex_attn_compile_kwargs eager_attention "
     "fused_attn_kernel large_head_attention lora_mlp_kernel lora_qkv_kernel lora_o_kernel "
     "lora_embedding_kernel unsloth_* fp32_norms fp32_norm_classes recompute_layer_types "
     "liger_* cut_cross_entropy chunked_cross_entropy "
     "chunked_cross_entropy_num_chunks tiled_mlp tiled_mlp_* torch_compile torch_compile_* "
     "use_kernels use_scattermoe use_sonicmoe experts_implementation embeddings_skip_upcast "
     "peft_autocast_adapter_dtype lora_on_cpu low_cpu_mem_usage max_memory gpu_memory_limit "
     "gc_steps gc_collect_steps torch_empty_cache_steps experimental_skip_move_to_device",
     ANY, nullptr},
    /* Padding and the loading of data. */
    {"pad_to_sequence_len pad_to_multiple_of batch_flattening eval_sample_packing eval_batch_size "
     "sample_packing_group_size sample_packing_bin_size sample_packing_mp_start_method "
     "dataset_prepared_path dataset_processes dataset_num_proc dataset_keep_in_memory "
     "skip_prepare_dataset dataloader_num_workers dataloader_pin_memory "
     "dataloader_prefetch_factor remove_unused_columns num_dataset_shards_to_save "
     "preprocess_iterable total_num_tokens total_supervised_tokens sample_packing_eff_est",
     ANY, nullptr},
    /* Python's classes and processes. */
    {"model_type type_of_model tokenizer_type processor_type tokenizer_use_fast tokenizer_legacy "
     "tokenizer_save_jinja_files trust_remote_code is_llama_derived_model is_qwen_derived_model "
     "is_mistral_derived_model is_falcon_derived_model freeze_mm_modules strict debug device_map "
     "local_rank ddp ddp_* deepspeed fsdp fsdp_* qlora_sharded_model_loading torchdistx_path "
     "use_ray ray_* deepcompile axolotl_config_path",
     ANY, nullptr},
    /* Logs, uploads and extra outputs. */
    {"logging_steps use_wandb wandb_* use_mlflow mlflow_* hf_mlflow_log_artifacts use_comet "
     "comet_* use_trackio trackio_* use_swanlab swanlab_* use_otel_metrics otel_* gradio_* "
     "profiler_* include_tkps include_tokens_per_second loss_watchdog_threshold "
     "loss_watchdog_patience hub_model_id hub_strategy hub_revision push_dataset_to_hub "
     "hf_use_auth_token save_safetensors save_only_model save_first_step eval_table_size "
     "eval_max_new_tokens do_causal_lm_eval eval_causal_lm_metrics do_bench_eval bench_dataset "
     "bench_split dynamic_checkpoint generate_samples num_generation_samples generation_*",
     ANY, nullptr},

    {"plugins",
     "axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin "
     "axolotl.integrations.liger.LigerPlugin axolotl.integrations.kernels.KernelsPlugin "
     "axolotl.integrations.swanlab.SwanLabPlugin",
     nullptr},
    /* These patterns only shut out a vision tower. */
    {"unfrozen_parameters", "^model.language_model.* ^lm_head.*",
     "only the adapter is trained, so remove it"},
    {"shuffle_merged_datasets peft_init_lora_weights pretrain_multipack_attn", ON, nullptr},
    {"metric_for_best_model", "loss eval_loss", "the best adapter is the one with the lowest loss"},
    {"gptq", OFF, "use adapter: qlora for 4 bits, or adapter: lora for 16"},
    {"float32 fp8", OFF, "use precision: f32 or precision: mixed"},
    {"batch_size", OFF, "set micro_batch_size and gradient_accumulation_steps instead"},
    {"evaluation_strategy", "null", "write it as eval_strategy"},
    {"max_packed_sequence_len", OFF, "use sample_packing and sequence_len instead"},
    {"rl", OFF, "only supervised training is available"},
    {"lora_modules_to_save tokens added_tokens_overrides fix_untrained_tokens "
     "peft_trainable_token_indices resize_token_embeddings_to_32x shrink_embeddings",
     OFF, "the embedding and the head stay as they are, so remove it"},
    {"pretraining_dataset", OFF, "put the text under datasets"},
    {"peft peft_use_dora peft_layers_to_transform peft_layers_pattern peft_layer_replication "
     "peft_ensure_weight_tying lora_fan_in_fan_out lora_target_parameters lora_rank_pattern "
     "lora_alpha_pattern loraplus_* relora relora_* jagged_restart_* lisa_* merge_lora "
     "bnb_config_kwargs model_quantization_config model_quantization_config_kwargs "
     "quantize_moe_experts qat quantization neftune_noise_alpha noisy_embedding_alpha "
     "base_model_config tokenizer_config tokenizer_use_mistral_common model_config "
     "overrides_of_model_config overrides_of_model_kwargs rope_scaling reinit_weights "
     "chat_template_kwargs default_system_message group_by_length sample_packing_sequentially "
     "multipack_real_batches dataset_exact_deduplication dataset_shard_num dataset_shard_idx "
     "dataloader_drop_last shuffle_before_merging_datasets min_sample_len eval_sequence_len "
     "streaming auto_find_batch_size optim_args optim_target_modules lr_groups embedding_lr "
     "embedding_lr_scale lr_scheduler_kwargs lr_quadratic_warmup lr_div_factor "
     "cosine_constant_lr_ratio greater_is_better sage_attention scaling_softmax use_pose use_eaft "
     "s2_attention use_onebitllms trainer_cls reward_model process_reward_model trl vllm rl_beta "
     "dpo_* orpo_* kto_*",
     OFF, nullptr},
    {"tensor_parallel_size context_parallel_size sequence_parallel_degree dp_shard_size "
     "dp_replicate_size world_size",
     "1", "a run uses one device, so remove it"},
    {},
};

const foreign_keys CONFIG_FOREIGN_DATASET_KEYS[] = {
    {"trust_remote_code preprocess_shards", ANY, nullptr},
    {"train_on_split", "train", "use split instead"},
    {"shards shards_idx", OFF, "slice the split instead, as in split: train[:10%]"},
    {"input_transform input_format conversation field_human field_model field_chosen "
     "field_rejected message_field_training_detail split_thinking logprobs_field temperature",
     OFF, nullptr},
    {},
};

const foreign_keys CONFIG_FOREIGN_TOKEN_KEYS[] = {
    {"additional_special_tokens", OFF, "the vocabulary stays as it is, so remove it"},
    {},
};
