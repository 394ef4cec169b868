"""Settings that must be in place before any peer is imported."""

import os

# huggingface_hub's HTTP client overflows on a timeout of weeks, which people set to mean "none".
DAY_SECONDS = 86_400
for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if float(os.environ.get(name, "0")) > DAY_SECONDS:
        os.environ[name] = str(DAY_SECONDS)
