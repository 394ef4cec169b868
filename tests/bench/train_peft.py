"""Times LoRA training with transformers + PEFT, the peer of `vulkora bench train`.

A step is a whole optimizer step on random token ids, all of them trained: forward, backward,
clipping and fused AdamW. The base weights are dense, which is faster for the peer than NF4.
Prints one JSON object.
"""

import argparse
import json
import math
import resource
import statistics
import time
from pathlib import Path

import peft
import torch
import transformers

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or Hub id, or a config.json for random weights")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=DTYPES, default="f32", help="of the frozen weights")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument(
        "--compile-layers",
        action="store_true",
        help="use torch.compile on each layer and the loss, which compiles far sooner",
    )
    parser.add_argument("--checkpointing", action="store_true", help="recompute activations")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--targets", default="q_proj,v_proj", help="a list, or all-linear")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--batch", type=int, default=2, help="examples in a pass")
    parser.add_argument("--accumulation", type=int, default=1, help="passes in a step")
    parser.add_argument("--length", type=int, default=512, help="tokens in an example")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--warmup", type=int, default=1, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=3)
    return parser.parse_args()


def load_model(args: argparse.Namespace) -> torch.nn.Module:
    options = {"dtype": DTYPES[args.dtype], "attn_implementation": "sdpa"}
    if Path(args.model).is_file():
        config = transformers.AutoConfig.for_model(**json.loads(Path(args.model).read_text()))
        with torch.device(args.device):
            base = transformers.AutoModelForCausalLM.from_config(config, **options)
    else:
        base = transformers.AutoModelForCausalLM.from_pretrained(args.model, **options)
    base.config.use_cache = False
    if args.checkpointing:
        base.gradient_checkpointing_enable({"use_reentrant": False})
    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=args.rank,
        lora_alpha=2 * args.rank,
        lora_dropout=args.dropout,
        target_modules=args.targets if args.targets == "all-linear" else args.targets.split(","),
    )
    model = peft.get_peft_model(base.to(args.device), adapter).train()
    if args.compile_layers:
        for module in (*base.model.layers, base.model.norm):
            module.compile(dynamic=False)
        base.loss_function = torch.compile(base.loss_function, dynamic=False)
    return model


def time_steps(model: torch.nn.Module, args: argparse.Namespace) -> dict[str, float]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=2e-4, fused=True)
    scaler = torch.amp.GradScaler(args.device, init_scale=1024, enabled=args.dtype == "f16")
    forward = torch.compile(model) if args.compile else model
    shape = (args.accumulation, args.batch, args.length)
    seconds = []
    for _ in range(args.warmup + args.steps):
        start = time.perf_counter()
        for tokens in torch.randint(model.config.vocab_size, shape).to(args.device):
            with torch.autocast(args.device, DTYPES[args.dtype], enabled=args.dtype != "f32"):
                loss = forward(input_ids=tokens, labels=tokens).loss
            scaler.scale(loss / args.accumulation).backward()
        scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(trained, 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        grad_norm = norm.item()  # waits for the device, which has the update queued by now
        seconds.append(time.perf_counter() - start)
        if not (math.isfinite(grad_norm) and grad_norm > 0):
            raise SystemExit(f"the gradient norm is {grad_norm}, so the timing is void")
    step_seconds = statistics.median(seconds[args.warmup :])
    return {
        "tokens_per_second": math.prod(shape) / step_seconds,
        "step_seconds": step_seconds,
        "loss": loss.item(),
        "grad_norm": grad_norm,
    }


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    result: dict[str, object] = {**time_steps(load_model(args), args)}
    result["peak_resident_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if args.device == "cuda":
        result["device_bytes"] = torch.cuda.max_memory_allocated()
        result["device"] = torch.cuda.get_device_name()
    else:
        result["device"] = f"CPU, {torch.backends.cpu.get_cpu_capability()}"
    result["versions"] = {
        module.__name__: module.__version__ for module in (torch, transformers, peft)
    }
    print(json.dumps({**result, "settings": vars(args)}))


if __name__ == "__main__":
    main()
