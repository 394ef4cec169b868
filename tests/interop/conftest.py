"""Settings that must be in place before any peer is imported, and the fixtures that files share."""

import functools
import os

import pytest

# huggingface_hub's HTTP client overflows on a timeout of weeks, which people set to mean "none".
DAY_SECONDS = 86_400
for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if float(os.environ.get(name, "0")) > DAY_SECONDS:
        os.environ[name] = str(DAY_SECONDS)

pytest.register_assert_rewrite("runners")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("VULKORA_REQUIRE_PEERS"):
        report.outcome = "failed"
        report.longrepr = f"VULKORA_REQUIRE_PEERS forbids this skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """Gives the TunedModel of one of DESIGNS, trained once."""
    from tiny_models import DESIGNS, TunedModel

    return functools.cache(lambda name: TunedModel(DESIGNS[name], tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    from runners import ollama_server

    with ollama_server(tmp_path_factory.mktemp("ollama")) as server:
        yield server
