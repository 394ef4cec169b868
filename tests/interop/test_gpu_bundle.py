"""The bundle works after a move, and its report outlives stages that go wrong."""

import subprocess
import sys
import time

from support import BUILD, ROOT

BENCH = ROOT / "tests/bench"
# Its device is found only with the bundled libraries. One tier crashes, and one hangs.
FAULTY_PROGRAM = """#!/bin/sh
case "$* $LD_LIBRARY_PATH" in
devices*lib/nvidia*) echo '[{"device": "vulkan:0", "name": "mock", "type": "discrete",
    "driver": "none", "bf16": false, "tiers": ["plain", "coopmat", "coopmat2"]}]' ;;
devices*) echo '[]' ;;
*"plain "*) kill -SEGV $$ ;;
*"coopmat "*) echo waiting; sleep 100 ;;
*) echo '{"tokens_per_second": 1234, "device_bytes": 1073741824}' ;;
esac
"""


def make_report(folder, scratch, *options):
    report = scratch / "report.md"
    status = subprocess.run([sys.executable, folder / "gpu_report.py", report, *options]).returncode
    return status, report.read_text()


def test_a_moved_bundle_runs_on_its_own_libraries(tmp_path, monkeypatch):
    subprocess.run([BENCH / "bundle.sh", BUILD, tmp_path / "bundle"], check=True)
    moved = (tmp_path / "bundle").rename(tmp_path / "moved here")
    assert sum(path.stat().st_size for path in moved.rglob("*")) < 40 << 20
    monkeypatch.setenv("LD_DEBUG", "libs")
    monkeypatch.setenv("LD_DEBUG_OUTPUT", str(tmp_path / "loaded"))
    status, report = make_report(moved, tmp_path, "--rehearse", "--only", "Vulkora tiny plain")
    assert status == 0 and "Every stage passed" in report
    loaded = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    for library in ("libvulkan.so.1", "libjansson.so.4", "libcurl.so.4"):
        assert f"calling init: {moved}/lib/{library}" in loaded


def test_failed_stages_do_not_stop_the_others(tmp_path):
    program = tmp_path / "program"
    program.write_text(FAULTY_PROGRAM)
    program.chmod(0o755)
    start = time.monotonic()
    status, report = make_report(
        BENCH, tmp_path, "--program", program, "--seconds", "20", "--only", "Vulkora"
    )
    assert time.monotonic() - start < 25 and status == 1
    assert "|Vulkora Qwen3-8B|1,234|1.00|" in report
    assert "|Vulkora Qwen3-0.6B plain|killed by SIGSEGV|" in report
    assert "|Vulkora Qwen3-0.6B coopmat|stopped after" in report and "    waiting" in report
    assert "|Vulkora Qwen3-0.6B coopmat2|1,234|" in report


def test_a_machine_without_a_gpu_says_so(tmp_path):
    status, report = make_report(BENCH, tmp_path, "--program", "/bin/true", "--only", "Vulkora")
    assert status == 1 and "found no discrete or integrated Vulkan device" in report
