# Teaches a small chat model to turn requests to a smart home into JSON commands.
#   ./run train docs/examples/quickstart.yaml
base_model: HuggingFaceTB/SmolLM2-135M-Instruct
adapter: qlora                     # the base is quantized to NF4 as it loads

datasets:
  - path: ../../datasets/samples/home_commands_train.jsonl
test_datasets:
  - path: ../../datasets/samples/home_commands_valid.jsonl

lora_r: 16
lora_alpha: 32
lora_target_modules: [q_proj, v_proj]

micro_batch_size: 4
num_epochs: 4
learning_rate: 2e-3                # a tiny model on a tiny task takes a high rate

output_dir: out/quickstart
