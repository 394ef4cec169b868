#!/usr/bin/env python3
"""Checks and times Vulkora on a GPU, beside transformers + PEFT, and writes one report.

It needs no network: the weights are random. Only the PyTorch stages need more than Python's
standard library. A stage that fails or hangs does not stop the others, and the report is rewritten
after each. Run it in the folder that bundle.sh makes, or name the program.
"""

import argparse
import json
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_stages import Stage, run_stage, run_stages

HERE = Path(__file__).resolve().parent
NVIDIA_MOUNT = Path("/usr/local/nvidia")  # where container platforms mount the driver
RANK, BATCH, ACCUMULATION = 16, 2, 4
SHAPE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
    "tie_word_embeddings",
)
MODELS = {
    "Qwen3-0.6B": (28, 1024, 3072, 16, 8, 128, 151936, True),
    "Qwen3-1.7B": (28, 2048, 6144, 16, 8, 128, 151936, True),
    "Qwen3-8B": (36, 4096, 12288, 32, 8, 128, 151936, False),
}
REHEARSAL_MODELS = {"tiny": (3, 128, 256, 4, 2, 64, 1024, True)}
PEERS = {"PEFT eager": [], "PEFT compiled": ["--compile-layers"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, nargs="?", default=Path("gpu_report.md"))
    parser.add_argument("--program", type=Path, default=HERE / "vulkora")
    parser.add_argument("--seconds", type=float, default=465, help="for the whole run")
    parser.add_argument("--only", default="", help="run the stages whose names hold this text")
    parser.add_argument(
        "--rehearse", action="store_true", help="small shapes, on a software driver and the CPU"
    )
    args = parser.parse_args()
    args.program = args.program.resolve()
    args.models = REHEARSAL_MODELS if args.rehearse else MODELS
    args.length = 64 if args.rehearse else 2048
    return args


def driver_settings(scratch: Path) -> list[dict[str, str]]:
    """The machine as it is, then ways to reach an NVIDIA driver that a container half set up."""
    folders = [os.environ.get("LD_LIBRARY_PATH"), HERE / "lib/nvidia", NVIDIA_MOUNT / "lib64"]
    libraries = {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}
    settings = [{}, libraries]
    vendor = NVIDIA_MOUNT / "share/glvnd/egl_vendor.d/10_nvidia.json"
    if vendor.exists():
        libraries = libraries | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(vendor)}
    headless = scratch / "headless_icd.json"
    driver = {"library_path": "libEGL_nvidia.so.0", "api_version": "1.3.0"}
    headless.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    for manifest in (NVIDIA_MOUNT / "share/vulkan/icd.d/nvidia_icd.json", headless):
        names = dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(manifest))
        settings.append(libraries | names)
    return settings


def find_device(args: argparse.Namespace, scratch: Path) -> tuple[dict | None, list[Stage]]:
    """The device and the searches made; the last of them has the environment that found it."""
    kinds = ["software"] if args.rehearse else ["discrete", "integrated"]
    searches = []
    for settings in driver_settings(scratch):
        command = ["env", "VK_LOADER_DEBUG=error,warn", args.program, "devices", "--json"]
        searches.append(Stage("devices", command, 0, settings))
        run_stage(searches[-1], args.seconds / 25)
        for device in searches[-1].result() or []:
            if device["type"] in kinds:
                return device, searches
    searches[-1].outcome = f"found no {' or '.join(kinds)} Vulkan device"
    return None, searches


def write_configs(args: argparse.Namespace, scratch: Path) -> dict[str, Path]:
    common = {"model_type": "qwen3", "dtype": "bfloat16", "max_position_embeddings": 40960}
    common |= {"rms_norm_eps": 1e-6, "rope_theta": 1e6}
    configs = {name: scratch / f"{name}.json" for name in args.models}
    for name, shape in args.models.items():
        configs[name].write_text(json.dumps(common | dict(zip(SHAPE_KEYS, shape, strict=True))))
    return configs


def vulkan_stages(
    args: argparse.Namespace, configs: dict[str, Path], device: dict, environment: dict[str, str]
) -> tuple[list[Stage], list[Stage]]:
    """The main stages, and those for any time left over: the smallest model on each tier."""

    def stage(name: str, share: float, *words: object) -> Stage:
        return Stage(name, [args.program, *words, "--device", device["device"]], share, environment)

    variants = {tier: ["--kernel-tier", tier] for tier in device["tiers"]}
    for tier in device["tiers"]:
        if device["bf16"] and tier != "plain":
            variants[f"{tier} bf16"] = [*variants[tier], "--precision", "bf16"]
    job = ["--lora-r", RANK, "--lora-target-linear", "true", "--sequence-len", args.length]
    job += ["--micro-batch-size", BATCH, "--gradient-accumulation-steps", ACCUMULATION, "--json"]
    first = next(iter(configs))

    main = [stage(f"gradcheck {name}", 15, "gradcheck", *words) for name, words in variants.items()]
    for name, config in configs.items():
        main.append(stage(f"Vulkora {name}", 30, "bench", "train", config, *job, "--profile"))
    main.append(stage("bench ops", 40, "bench", "ops", *([configs[first]] * args.rehearse)))
    return main, [
        stage(f"Vulkora {first} {name}", 6, "bench", "train", configs[first], *job, *words)
        for name, words in variants.items()
    ]


def peer_stages(args: argparse.Namespace, configs: dict[str, Path]) -> list[Stage]:
    job = ["--device", "cpu" if args.rehearse else "cuda", "--dtype", "bf16", "--warmup", 2]
    job += ["--rank", RANK, "--targets", "all-linear", "--length", args.length]
    job += ["--batch", BATCH, "--accumulation", ACCUMULATION]
    return [
        Stage(
            f"{peer} {name}",
            [sys.executable, HERE / "train_peft.py", config, *job, *words],
            share=45 if words else 25,
            environment={"HF_HUB_OFFLINE": "1"},
            when_out_of_memory=["--checkpointing"],
        )
        for peer, words in PEERS.items()
        for name, config in configs.items()
    ]


def speed_rows(args: argparse.Namespace, stages: list[Stage]) -> list[str]:
    results = {stage.name: stage.result() for stage in stages}
    rows = ["|Run|Tokens/s|Device GiB|" + "|".join(f"Ratio to {peer}" for peer in PEERS) + "|"]
    rows.append("|---|---:|---:|---:|---:|")
    for model in args.models:
        for stage in (stage for stage in stages if model in stage.name.split()):
            ours, cells = results[stage.name], [stage.outcome, ""]
            if ours:
                gibibytes = f"{ours['device_bytes'] / 2**30:.2f}" if "device_bytes" in ours else ""
                cells = [f"{ours['tokens_per_second']:,.0f}", gibibytes]
            for theirs in (results.get(f"{peer} {model}") for peer in PEERS):
                known = ours and theirs and stage.name.startswith("Vulkora")
                ratio = known and ours["tokens_per_second"] / theirs["tokens_per_second"]
                cells.append(f"{ratio:.2f}" if known else "")
            note = ", recomputing" if "--checkpointing" in stage.command else ""
            rows.append(f"|{stage.name}{note}|{'|'.join(cells)}|")
    return rows


def summary(args: argparse.Namespace, device: dict | None, stages: list[Stage]) -> str:
    failed = [stage.name for stage in stages if stage.outcome != "ok"]
    lines = [
        "# A rehearsal: none of these is a GPU figure" if args.rehearse else "# GPU report",
        "",
        f"- Device: {device['name']}, {device['driver']}" if device else "- No Vulkan device",
        f"- Host: {platform.platform()}, {os.cpu_count()} processors",
        f"- Job: rank {RANK} on all projections; {ACCUMULATION} passes of {BATCH} x {args.length} "
        "tokens a step; random weights, NF4 for Vulkora and bf16 for PEFT",
        f"- **Failed or not run: {', '.join(failed)}**" if failed else "- Every stage passed",
        "",
        *speed_rows(args, stages),
        "",
        "|Stage|Outcome|Seconds|",
        "|---|---|---:|",
        *(f"|{stage.name}|{stage.outcome}|{stage.seconds:.0f}|" for stage in stages),
    ]
    return "\n".join(lines) + "\n"


def write_report(args: argparse.Namespace, device: dict | None, stages: list[Stage]) -> None:
    details = (f"\n## {stage.name}: {stage.outcome}\n\n{stage.transcript()}\n" for stage in stages)
    partial = args.report.with_name(args.report.name + ".partial")
    partial.write_text(summary(args, device, stages) + "".join(details), encoding="utf-8")
    partial.replace(args.report)


def measure(args: argparse.Namespace, scratch: Path) -> bool:
    deadline = time.monotonic() + args.seconds
    write_report(args, None, [])  # so that a bad path fails now
    os.environ["VULKORA_CACHE"] = str(scratch / "cache")  # the tuner starts afresh
    configs = write_configs(args, scratch)
    device, searches = find_device(args, scratch)
    environment = searches[-1].environment
    first, last = vulkan_stages(args, configs, device, environment) if device else ([], [])
    if shutil.which("nvidia-smi"):
        first.insert(0, Stage("nvidia-smi", ["nvidia-smi"], 3))
    stages = [each for each in first + peer_stages(args, configs) + last if args.only in each.name]
    shown = (searches[-1:] if device else searches) + stages
    write_report(args, device, shown)
    for stage in run_stages(stages, deadline):
        print(f"{stage.name}: {stage.outcome}, {stage.seconds:.0f} s", file=sys.stderr, flush=True)
        write_report(args, device, shown)
    print(summary(args, device, shown))
    return bool(stages) and all(stage.outcome == "ok" for stage in shown)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running stage is ended
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if measure(parse_arguments(), Path(folder)) else 1)
