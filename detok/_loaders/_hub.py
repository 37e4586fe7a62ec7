"""Fetches a model's small files from the Hugging Face hub, and says why when it cannot."""

import glob
import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from detok._loaders._config import CHAT_TEMPLATE, CONFIG_FILES, TOKENIZER_CONFIG, ModelConfig
from detok._loaders._errors import LoadError, logger, summary
from detok._loaders._files import NAMES, PATTERNS, preferred, why_none

LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
UNAUTHORIZED, FORBIDDEN, NOT_FOUND = 401, 403, 404
NO_NETWORK = 0  # in place of an HTTP status
# The errors of httpx and of requests for a connection that was never made.
NO_CONNECTION = re.compile("Connect(Error|Timeout)|ProxyError|MaxRetryError")
# Only these get a warning when they cannot be fetched. Most models have none of the others.
USUAL_CONFIGS = (TOKENIZER_CONFIG, "config.json", "generation_config.json")
# These names are tried one by one on a mirror of the hub that cannot list files.
VERSIONED_NAMES = [f"tokenizer.model.v{version}" for version in ("7m1", 7, 3, 2, 1)]
# After one of these errors, no other file of the model can be had. The first that fits counts.
REFUSALS = {
    errors.GatedRepoError: f"the hub model is gated: ask for access on its page, then {LOG_IN}",
    errors.RevisionNotFoundError: "the hub model has no revision {revision!r}",
    errors.RepositoryNotFoundError: "not a local path, and the hub has no such model; "
    f"if it is private, {LOG_IN}",
    errors.HFValidationError: "no such file or folder, and not a valid hub name",
}


class Repository:
    def __init__(self, name: str, revision: str | None, subfolder: str) -> None:
        self._name = name
        self._revision = revision
        self._subfolder = "/".join(Path(subfolder.strip("/")).parts)
        self._download = partial(
            hub.hf_hub_download, name, subfolder=self._subfolder, revision=revision
        )
        self._forbidden = False  # mirrors answer 403 as well as 404 for a file that they lack
        self._unreachable: str | None = None  # why the hub failed; then only the cache is read
        self._has_answered = False
        self._unknown: dict[str, str] = {}  # for each config that could not be fetched, the cause

    def locate(self) -> tuple[Path, ModelConfig]:
        with ThreadPoolExecutor(len(CONFIG_FILES)) as pool:
            configs = {filename: pool.submit(self._config, filename) for filename in CONFIG_FILES}
            if (path := self._first_of(NAMES)) is None:
                names = self._list_files()
                path = self._first_of(preferred(names, PATTERNS) if names else VERSIONED_NAMES)
        if path is None:
            raise LoadError(self._why_none(names))
        config = ModelConfig(lambda filename: self._needed(filename, configs[filename]))
        if CHAT_TEMPLATE in self._unknown:  # it might name another format than the model type does
            config.model_types = []
        if missed := [filename for filename in USUAL_CONFIGS if filename in self._unknown]:
            lost = "added tokens and end tokens" if TOKENIZER_CONFIG in missed else "end tokens"
            message = "%s: loaded without its %s, because %s. The %s listed there are unknown."
            files, cause = " and ".join(missed), self._unknown[missed[0]]
            logger.warning(message, self._name, files, cause, lost)
        return path, config

    def _first_of(self, filenames: Sequence[str]) -> Path | None:
        """Raises at a failure after which no other file can be had."""
        for filename in filenames:
            try:
                return Path(self._download(filename, local_files_only=bool(self._unreachable)))
            except Exception as error:
                for kind, refusal in REFUSALS.items():
                    if isinstance(error, kind):
                        raise LoadError(refusal.format(revision=self._revision)) from error
                status, why = _diagnose(error)
                if status == UNAUTHORIZED:
                    raise LoadError(f"the hub refused it (HTTP 401): {LOG_IN}") from error
                self._forbidden |= status == FORBIDDEN
                if status not in (FORBIDDEN, NOT_FOUND):
                    self._unreachable = self._unreachable or why
        return None

    def _list_files(self) -> list[str]:
        """The hub's list, or the names in the cache if it cannot be reached, or none."""
        if self._unreachable:
            model = "--".join(["models", *self._name.split("/")])
            snapshots = Path(constants.HF_HUB_CACHE, model, "snapshots")
            cached = snapshots.glob(posixpath.join("*", glob.escape(self._subfolder), "*"))
            return sorted({path.name for path in cached})
        try:
            paths = hub.list_repo_files(self._name, revision=self._revision)
        except Exception:
            return []
        return [name for folder, name in map(posixpath.split, paths) if folder == self._subfolder]

    def _why_none(self, names: list[str]) -> str:
        if self._unreachable:
            return f"not a local path, not in the hub's cache, and {self._unreachable}"
        missing = why_none("the hub model", names)
        if self._subfolder:
            missing = f"in the subfolder {self._subfolder!r}, {missing}"
        if self._revision is not None:  # a mirror gives the same answer for both causes
            missing = f"the hub model has no revision {self._revision!r}, or there {missing}"
        if self._forbidden:
            causes = f"the model is unknown, or needs you to {LOG_IN}, or {missing}"
            return f"not a local path, and the hub refused it (HTTP 403): {causes}"
        return missing

    def _config(self, filename: str) -> Path | None:
        """The file, or None if the cache knows that the model has none."""
        path = posixpath.join(self._subfolder, filename)
        cached = hub.try_to_load_from_cache(self._name, path, revision=self._revision)
        if isinstance(cached, str):
            return Path(self._download(filename))
        try:
            # With no network this fails at once, whereas a download would keep retrying.
            hub.get_hf_file_metadata(hub.hf_hub_url(self._name, path, revision=self._revision))
        except Exception as error:
            status, _ = _diagnose(error)
            if status:
                self._has_answered = True
            if cached is not None:  # the cache has noted that it is absent
                return None
            if isinstance(error, errors.EntryNotFoundError):
                with suppress(Exception):
                    self._download(filename)  # fails, but caches the absence for offline use
            raise
        self._has_answered = True
        return Path(self._download(filename))

    def _needed(self, filename: str, fetch: Future[Path | None]) -> Path | None:
        """A failed fetch raises unless a retry is of no use: no network, or a refused file."""
        if (error := fetch.exception()) is None:
            return fetch.result()
        status, why = _diagnose(error)
        is_offline = status == NO_NETWORK and not self._has_answered
        if not is_offline and status not in (UNAUTHORIZED, FORBIDDEN, NOT_FOUND):
            raise LoadError(f"its {filename} is not cached, and {why}: try again") from error
        is_refused = isinstance(error, errors.GatedRepoError) or filename == TOKENIZER_CONFIG
        if status != NOT_FOUND and (status != FORBIDDEN or is_refused):
            self._unknown[filename] = why
        return None


def _diagnose(error: BaseException) -> tuple[int | None, str]:
    """The HTTP status, NO_NETWORK or None, and the cause in words. The client chains its errors."""
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    for cause in causes:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return status, f"the hub answered with HTTP {status}"
    if any(isinstance(cause, errors.OfflineModeIsEnabled) for cause in causes):
        return NO_NETWORK, "offline mode is on (HF_HUB_OFFLINE)"
    if NO_CONNECTION.search(repr(causes)):
        return NO_NETWORK, f"the hub cannot be reached: no network? ({summary(causes[-1])})"
    return None, f"the download from the hub failed ({summary(causes[-1])})"
