"""Fetches a model's small files from the Hugging Face hub, and says why when it cannot."""

import glob
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from detok._loaders._config import MODEL_CONFIG, TOKENIZER_CONFIG
from detok._loaders._errors import LoadError, logger, require, summary

LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
FORBIDDEN, NOT_FOUND = 403, 404


class Repository:
    def __init__(self, name: str, revision: str | None, subfolder: str) -> None:
        self._hub = require("huggingface_hub", "a hub name")
        self._errors = require("huggingface_hub.errors", "a hub name")
        self._name = name
        self._revision = revision
        self._subfolder = "/".join(Path(subfolder.strip("/")).parts)
        self._forbidden = False  # mirrors answer 403 as well as 404 for a file that they lack
        self._unreachable: str | None = None  # why only the cache is read from now on

    def first_of(self, filenames: Sequence[str]) -> Path | None:
        for filename in filenames:
            try:
                return self._download(filename, cache_only=self._unreachable is not None)
            except Exception as error:
                self._note_failure(error)
        return None

    def list_files(self) -> list[str]:
        """The hub's list, or the names in the cache if it cannot be reached, or none."""
        if self._unreachable:
            model = "--".join(["models", *self._name.split("/")])
            snapshots = Path(self._hub.constants.HF_HUB_CACHE, model, "snapshots")
            cached = snapshots.glob(posixpath.join("*", glob.escape(self._subfolder), "*"))
            return sorted({path.name for path in cached})
        try:
            paths = self._hub.list_repo_files(self._name, revision=self._revision)
        except Exception:
            return []
        return [name for folder, name in map(posixpath.split, paths) if folder == self._subfolder]

    def failure(self, missing: str) -> LoadError:
        """The error for a model that gave no tokenizer file. `missing` says that it has none."""
        if self._unreachable:
            return LoadError(f"not a local path, not in the hub's cache, and {self._unreachable}")
        if self._subfolder:
            missing = f"in the subfolder {self._subfolder!r}, {missing}"
        if self._revision is not None:  # a mirror need not tell the two apart
            missing = f"the hub model has no revision {self._revision!r}, or there {missing}"
        if self._forbidden:
            return LoadError(
                "not a local path, and the hub refused it (HTTP 403): the model is unknown, "
                f"or needs you to {LOG_IN}, or {missing}"
            )
        return LoadError(missing)

    @contextmanager
    def fetching(self, filenames: Sequence[str]) -> Iterator[Callable[[], dict[str, Path]]]:
        """Fetches files in the background. Gives a call that waits for those that exist."""
        from concurrent.futures import ThreadPoolExecutor

        def collect() -> dict[str, Path]:
            found = dict(zip(filenames, results, strict=True))
            if unknown := {name: why for name, why in found.items() if isinstance(why, str)}:
                logger.warning(
                    "%s: loaded without its %s, because %s. "
                    "Added tokens, special tokens and end tokens may be missing.",
                    self._name,
                    " and ".join(unknown),
                    next(iter(unknown.values())),
                )
            return {name: path for name, path in found.items() if isinstance(path, Path)}

        self._hub.hf_hub_download  # noqa: B018 - its first use imports, which threads would race to
        with ThreadPoolExecutor(len(filenames)) as pool:
            results = pool.map(self._optional, filenames)
            yield collect

    def _optional(self, filename: str) -> Path | str | None:
        """The file, None if it is taken to be absent, or else why it is not known."""
        path, cached = posixpath.join(self._subfolder, filename), None
        try:
            cached = self._hub.try_to_load_from_cache(self._name, path, revision=self._revision)
            if not isinstance(cached, str):
                # With no network, a download of a file that is not cached retries for long.
                url = self._hub.hf_hub_url(self._name, path, revision=self._revision)
                try:
                    self._hub.get_hf_file_metadata(url)
                except self._errors.EntryNotFoundError:
                    if cached is not None:
                        return None  # else the download notes it in the cache
            return self._download(filename)
        except Exception as error:
            status = _status(error)
            if status == NOT_FOUND or (cached is not None and not isinstance(cached, str)):
                return None
            # A mirror's word that a file is absent is not cached, so only the main ones are missed.
            needed = {FORBIDDEN: [TOKENIZER_CONFIG], None: [TOKENIZER_CONFIG, MODEL_CONFIG]}
            return self._why(error) if filename in needed.get(status, [filename]) else None

    def _download(self, filename: str, cache_only: bool = False) -> Path:
        path = posixpath.join(self._subfolder, filename)
        options = {"revision": self._revision, "local_files_only": cache_only}
        return Path(self._hub.hf_hub_download(self._name, path, **options))

    def _note_failure(self, error: Exception) -> None:
        """Raises, unless another file may still be had."""
        errors, status = self._errors, _status(error)
        if isinstance(error, errors.GatedRepoError):
            refusal = f"the hub model is gated: ask for access on its page, then {LOG_IN}"
        elif isinstance(error, errors.RevisionNotFoundError):
            refusal = f"the hub model has no revision {self._revision!r}"
        elif isinstance(error, errors.RepositoryNotFoundError):
            refusal = f"not a local path, and the hub has no such model; if it is private, {LOG_IN}"
        elif isinstance(error, errors.HFValidationError):
            refusal = "no such file or folder, and not a valid hub name"
        elif status in (FORBIDDEN, NOT_FOUND):
            self._forbidden |= status == FORBIDDEN
            return
        elif status == 401:
            refusal = f"the hub refused it (HTTP 401): {LOG_IN}"
        elif status or self._unreachable or isinstance(error, errors.LocalEntryNotFoundError):
            self._unreachable = self._unreachable or self._why(error)
            return
        else:
            refusal = f"the download from the hub failed: {summary(error)}"
        raise LoadError(refusal) from error

    def _why(self, error: Exception) -> str:
        causes = list(_causes(error))
        if status := _status(error):
            return f"the hub answered with HTTP {status}"
        if any(isinstance(cause, self._errors.OfflineModeIsEnabled) for cause in causes):
            return "offline mode is on (HF_HUB_OFFLINE)"
        return f"the hub cannot be reached: no network? ({summary(causes[-1])})"


def _status(error: Exception) -> int | None:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next(filter(None, (getattr(each, "status_code", None) for each in responses)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__
