"""Runs tests/text/text_driver.c."""

import json
import subprocess
from pathlib import Path
from typing import Any

from support import BUILD

DRIVER = BUILD / "tests/text/text_driver"


def ask_driver(requests: list[dict[str, Any]], *arguments: Path) -> list[dict[str, Any]]:
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    output = subprocess.run([DRIVER, *arguments], input=lines, stdout=subprocess.PIPE, check=True)
    replies = [json.loads(line) for line in output.stdout.splitlines()]
    assert len(replies) == len(requests) > 0
    return replies
