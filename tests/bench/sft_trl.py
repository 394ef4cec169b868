"""One epoch of TRL's SFTTrainer on the last turns of chats, and an evaluation at its end.

The settings suit a CPU: a dense base, no recomputation, fused AdamW, and
batches of like lengths. Packing is left off, since without FlashAttention it lets examples see
each other.
"""

import argparse
import json
from pathlib import Path

import datasets
import peft
import torch
import trl


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("output")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    return parser.parse_args()


def read_chats(path: str) -> datasets.Dataset:
    with Path(path).open() as lines:
        turns = [json.loads(line)["messages"] for line in lines]
    return datasets.Dataset.from_list([{"prompt": t[:-1], "completion": t[-1:]} for t in turns])


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    settings = trl.SFTConfig(
        output_dir=args.output,
        model_init_kwargs={"dtype": args.dtype},
        use_cpu=True,
        bf16=args.dtype == "bfloat16",
        gradient_checkpointing=False,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        per_device_train_batch_size=args.batch,
        per_device_eval_batch_size=args.batch,
        learning_rate=args.learning_rate,
        lr_scheduler_type="cosine",
        num_train_epochs=1,
        save_strategy="no",
        report_to="none",
    )
    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules=["q_proj", "v_proj"]
    )
    trainer = trl.SFTTrainer(
        args.model,
        settings,
        train_dataset=read_chats(args.train),
        eval_dataset=read_chats(args.valid),
        peft_config=adapter,
    )
    trainer.train()
    trainer.evaluate()
    trainer.save_model()


if __name__ == "__main__":
    main()
