"""A run's event file, read back by TensorBoard's own reader, which verifies every checksum."""

import json
import shutil
import time

import pytest
from support import MODELS, SAMPLES, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TAGS = {
    "train/loss": "loss",
    "train/grad_norm": "grad_norm",
    "train/learning_rate": "learning_rate",
    "train/epoch": "epoch",
    "eval/loss": "eval_loss",
}


def assert_events_equal_metrics(folder, steps):
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert len(lines) == steps
    assert len(list((folder / "tensorboard").iterdir())) == 1
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert set(events.Tags()["scalars"]) == {*TAGS, "train/tokens_per_second"}
    for tag, key in TAGS.items():
        wanted = {line["step"]: line[key] for line in lines if key in line}
        scalars = events.Scalars(tag)
        assert [scalar.step for scalar in scalars] == list(wanted)
        assert [scalar.value for scalar in scalars] == pytest.approx(list(wanted.values()))
        assert all(0 <= time.time() - scalar.wall_time < 600 for scalar in scalars)


def test_tensorboard_reads_a_run_and_a_resumed_one(tmp_path):
    folder, config = tmp_path / "run", tmp_path / "config.yaml"
    settings = {
        "base_model": str(MODELS / "qwen3"),
        "datasets": [str(SAMPLES / "home_commands_train.jsonl")],
        "val_set_size": 2,
        "max_steps": 130,  # past 127, a step takes two bytes
        "eval_steps": 50,
        "save_steps": 100,
        "use_tensorboard": True,
        "output_dir": str(folder),
    }
    config.write_text(json.dumps(settings))
    run("vulkora", "train", config)
    assert_events_equal_metrics(folder, 130)

    (folder / "adapter_config.json").unlink()
    shutil.rmtree(folder / "checkpoint-130", ignore_errors=True)
    run("vulkora", "train", config, "--auto-resume-from-checkpoints")
    assert_events_equal_metrics(folder, 130)
