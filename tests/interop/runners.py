"""llama.cpp's server and Ollama, each started on a free port of the loopback interface."""

import http.client
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from support import peer_program

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120
LIMIT = 100  # tokens in an answer
Answer = tuple[str, str, int]  # the text, why it ended, and the prompt's length in tokens


class Server:
    def __init__(self, folder: Path) -> None:
        """`folder` is the server's home, and holds its log."""
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.log = folder / "server.log"

    def ask(self, path: str, **request: object) -> Any:  # noqa: ANN401
        connection = http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)
        try:
            body = json.dumps(request) if request else None
            connection.request("POST" if request else "GET", path, body)
            response = connection.getresponse()
            reply = json.load(response)
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise http.client.HTTPException(f"{path}: {reply}")
        return reply

    def is_up(self, path: str) -> bool:
        with suppress(OSError, http.client.HTTPException):
            return bool(self.ask(path))
        return False

    @contextmanager
    def running(self, command: list[object], ready_path: str) -> Iterator[None]:
        with self.log.open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that its children end with it
            )
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not self.is_up(ready_path):
                assert process.poll() is None and time.monotonic() < deadline, self.log.read_text()
                time.sleep(0.05)
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class LlamaServer(Server):
    def prompt_tokens(self, messages: list[dict]) -> list[int]:
        text = self.ask("/apply-template", messages=messages)["prompt"]
        return self.ask("/tokenize", content=text, add_special=True)["tokens"]

    def answer(self, messages: list[dict]) -> Answer:
        reply = self.ask("/v1/chat/completions", messages=messages, temperature=0, max_tokens=LIMIT)
        [choice] = reply["choices"]
        return (
            choice["message"]["content"],
            choice["finish_reason"],
            reply["usage"]["prompt_tokens"],
        )

    def greedy_tokens(self, prompt: list[int]) -> list[int]:
        """With the token at which it stopped."""
        request = {"temperature": 0, "n_predict": LIMIT, "return_tokens": True}
        return self.ask("/completion", prompt=prompt, **request)["tokens"]


@contextmanager
def llama_server(folder: Path, model: Path, adapter: Path | None = None) -> Iterator[LlamaServer]:
    server = LlamaServer(folder)
    command = [peer_program("llama-server"), "--host", HOST, "--port", server.port]
    command += ["--offline", "--no-warmup", "--fit", "off", "--parallel", 1, "--ctx-size", 1024]
    command += ["--threads", 1, "--model", model, *(["--lora", adapter] if adapter else [])]
    # Or it would give Llama 3.1's template today's date, in place of the template's own.
    command += ["--chat-template-kwargs", '{"date_string": "26 Jul 2024"}']
    with server.running(command, "/health"):
        yield server


# Greedy, and otherwise as the Modelfile says.
OPTIONS = {"temperature": 0, "num_predict": LIMIT, "num_thread": 1}


class Ollama(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.environment |= {
            "OLLAMA_HOST": f"{HOST}:{self.port}",
            "OLLAMA_MODELS": str(folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
        }
        self.created = 0

    def create(self, modelfile: Path) -> str:
        """Returns the new model's name."""
        self.created += 1
        name = f"model{self.created}"
        command = [peer_program("ollama"), "create", name, "-f", modelfile]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return name

    def chat(self, model: str, messages: list[dict], **request: object) -> dict:
        return self.ask(
            "/api/chat", model=model, messages=messages, stream=False, options=OPTIONS, **request
        )

    def answer(self, model: str, messages: list[dict]) -> Answer:
        reply = self.chat(model, messages)
        return reply["message"]["content"], reply["done_reason"], reply["prompt_eval_count"]

    def prompt(self, model: str, messages: list[dict], **request: object) -> str:
        reply = self.chat(model, messages, _debug_render_only=True, truncate=False, **request)
        return reply["_debug_info"]["rendered_template"]

    def next_log_probabilities(self, model: str, messages: list[dict]) -> list[float]:
        """The 20 highest. The format keeps the token from ending the answer, which hides them."""
        request = {"raw": True, "format": "json", "think": False, "stream": False}
        request |= {"logprobs": True, "top_logprobs": 20, "options": OPTIONS | {"num_predict": 1}}
        request |= {"model": model, "prompt": self.prompt(model, messages)}
        [token] = self.ask("/api/generate", **request)["logprobs"]
        return [entry["logprob"] for entry in token["top_logprobs"]]


@contextmanager
def ollama_server(folder: Path) -> Iterator[Ollama]:
    server = Ollama(folder)
    with server.running([peer_program("ollama"), "serve"], "/api/version"):
        yield server
