"""The run folder: what it holds, who may write to it, and how a run resumes from it."""

import io
import json
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from polyact import atomic
from polyact.distributed import from_first, rank
from polyact.errors import PolyactError
from polyact.inference.model_file import FILE_NAME
from polyact.training.run_config import RunConfig


class RunFolder:
    """Only the first rank writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint.pt"
        self.model = path / FILE_NAME
        self.report = path / "report.html"
        self.scores = path / "scores.json"  # written last, so it marks a finished run

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.path.exists() and not self.path.is_dir():
            raise PolyactError(f"{self.path} is a file. Give --out a folder.")
        lock = FileLock(self.path / ".lock", timeout=0)

        def acquire() -> None:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise PolyactError(f"Another run is using {self.path}. Wait for it, or choose another --out.") from None
            atomic.remove_leftovers(self.path)

        from_first(acquire)
        try:
            yield
        finally:
            lock.release()

    def read_config(self) -> RunConfig | None:
        try:
            return RunConfig.parse(self.config.read_bytes()) if self.config.is_file() else None
        except ValueError, LookupError, TypeError:
            raise PolyactError(
                f"{self.config} is not the config of a run that this polyact can continue. Choose another --out."
            ) from None

    def is_format_1(self) -> bool:
        return (stored := self.read_config()) is not None and stored.format == 1

    def check_same_run(self, config: RunConfig) -> None:
        """Refuse a folder whose files belong to anything but this very run."""
        if (stored := self.read_config()) is None:
            files = (self.metrics, self.checkpoint, self.model, self.report, self.scores)
            if found := next((file for file in files if file.exists()), None):
                raise PolyactError(f"{found} exists and is not part of this run. Choose another --out.")
        else:
            self.refuse(stored.differences(config))

    def refuse(self, changes: Sequence[str]) -> None:
        if changes:
            raise PolyactError(
                f"{self.path} holds a run with other settings ({'; '.join(changes[:4])}). "
                "Choose another --out, or delete that folder."
            )

    def write_json(self, file: Path, value: Any) -> None:
        if rank() == 0:
            atomic.write_text(file, json.dumps(value, indent=2, ensure_ascii=False) + "\n")

    def write_metrics(self, history: Sequence[dict[str, float]]) -> None:
        if rank() == 0:
            atomic.write_text(self.metrics, "".join(json.dumps(row) + "\n" for row in history))

    def read_metrics(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in self.metrics.read_bytes().splitlines()]

    def append_metrics(self, row: dict[str, float]) -> None:
        if rank() == 0:
            with self.metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        if rank() == 0:
            content = io.BytesIO()  # torch's own writer hides a full disk behind an unrelated error
            torch.save(state, content)
            with atomic.replacing(self.checkpoint) as scratch:
                scratch.write_bytes(content.getbuffer())

    def load_checkpoint(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            return torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except RuntimeError, EOFError, OSError, pickle.UnpicklingError:
            raise PolyactError(f"{self.checkpoint} is damaged. Delete it to train again from the start.") from None
