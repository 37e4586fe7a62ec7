"""Fetches single files from the Hugging Face hub, and says why when it cannot."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from detok._loaders._errors import LoadError, require, summary

LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
# Mirrors answer 403 as well as 404 for a file that they do not have.
ABSENT = (403, 404)


class Repository:
    def __init__(self, name: str, revision: str | None) -> None:
        self._hub = require("huggingface_hub", "a hub name")
        self._name = name
        self._revision = revision
        self._forbidden = False
        self._unreachable: str | None = None  # why only the cache is read from now on

    def first_of(self, filenames: Sequence[str]) -> Path:
        for filename in filenames:
            if path := self._fetch(filename):
                return path
        if self._unreachable:
            raise LoadError(f"not a local path, not in the hub's cache, and {self._unreachable}")
        missing = f"has no tokenizer file (such as {', '.join(filenames[:3])})"
        if self._revision is not None:  # a mirror need not tell the two apart
            missing = f"has no revision {self._revision!r}, or at that revision {missing}"
        if self._forbidden:
            raise LoadError(
                "not a local path, and the hub refused it (HTTP 403): the model is unknown, "
                f"{missing}, or needs you to {LOG_IN}"
            )
        raise LoadError(
            f"the hub model {missing}; if it has vocab.json or vocab.txt, "
            "give the tokenizer that transformers' AutoTokenizer loads from it"
        )

    def optional(self, filename: str) -> Path | None:
        """None only if the file is known to be absent: a guess would drop tokens silently."""
        path = self._fetch(filename)
        if path is None and self._unreachable:
            cached = self._hub.try_to_load_from_cache(self._name, filename, revision=self._revision)
            if cached is None:
                raise LoadError(
                    f"its {filename} is not in the hub's cache, and {self._unreachable}; "
                    "special_tokens can stand in for it"
                )
        return path

    def _fetch(self, filename: str) -> Path | None:
        from huggingface_hub import errors

        try:
            return Path(
                self._hub.hf_hub_download(
                    self._name,
                    filename,
                    revision=self._revision,
                    local_files_only=self._unreachable is not None,
                )
            )
        except errors.GatedRepoError as error:
            raise LoadError(
                f"the hub model is gated: ask for access on its page, then {LOG_IN}"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise LoadError(f"the hub model has no revision {self._revision!r}") from error
        except errors.RepositoryNotFoundError as error:
            raise LoadError(
                f"not a local path, and the hub has no such model; if it is private, {LOG_IN}"
            ) from error
        except errors.HFValidationError as error:
            raise LoadError("no such file or folder, and not a valid hub name") from error
        except Exception as error:
            self._note_failure(error)
        return None

    def _note_failure(self, error: Exception) -> None:
        from huggingface_hub import errors

        causes = list(_causes(error))
        codes = (getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes)
        status = next(filter(None, codes), None)
        if status in ABSENT:
            self._forbidden |= status == 403
        elif status == 401:
            raise LoadError(f"the hub refused it (HTTP 401): {LOG_IN}") from error
        elif self._unreachable:
            return
        elif status:
            self._unreachable = f"the hub answered with HTTP {status}"
        elif any(isinstance(cause, errors.OfflineModeIsEnabled) for cause in causes):
            self._unreachable = "offline mode is on (HF_HUB_OFFLINE)"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            self._unreachable = f"the hub cannot be reached: no network? ({summary(causes[-1])})"
        else:
            raise LoadError(f"the download from the hub failed: {summary(error)}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__
