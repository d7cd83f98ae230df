"""Fetches files from the Hugging Face Hub into its cache."""

import re
from contextlib import suppress
from pathlib import Path

from data_pipelines.errors import UserError

SCHEME = "hf://"
ADDRESS = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w./-]+))?/?", re.ASCII)
UNREACHABLE = (
    "it is not in the cache, and the Hub cannot be reached. "
    "Connect to the network, or copy Hugging Face's cache from a machine that has it."
)
CAUSES = {
    "RepositoryNotFoundError": "the Hub has no such model, or it is not open to you. "
    "Check the name, or log in with `hf auth login`.",
    "RevisionNotFoundError": "it has no such branch, tag or commit. Check the revision.",
    "LocalEntryNotFoundError": UNREACHABLE,
    "EntryNotFoundError": "there is no such file. Upload what `diabolo export` writes.",
}


def _parse(address: str) -> tuple[str, str | None]:
    """The repository and the revision."""
    if not (parts := ADDRESS.fullmatch(address)):
        raise UserError(
            f"{address} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )
    return parts["repository"], parts["revision"]


def is_cached(address: str, name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _parse(address)
    return isinstance(try_to_load_from_cache(repository, name, revision=revision), str)


def fetch(address: str, *names: str) -> Path:
    """The folder that holds these files, all of one commit. Nothing else is downloaded."""
    repository, revision = _parse(address)

    from huggingface_hub import errors, hf_hub_download

    if not is_cached(address, names[0]):
        _check_reachable(address, names[0])
    for name in names:
        try:
            folder = Path(hf_hub_download(repository, name, revision=revision)).parent
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            known = (CAUSES[k] for k in CAUSES if isinstance(error, getattr(errors, k)))
            raise UserError(f"Cannot fetch {name} of {address}: {next(known, error)}") from error
        revision = folder.name  # The commit, in case the branch moves on meanwhile.
    return folder


def _check_reachable(address: str, name: str) -> None:
    """One try, where a download would go on trying for minutes."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    repository, revision = _parse(address)
    try:
        with suppress(errors.HfHubHTTPError):  # Any answer will do.
            get_hf_file_metadata(hf_hub_url(repository, name, revision=revision))
    except Exception as error:
        raise UserError(f"Cannot fetch {name} of {address}: {UNREACHABLE}") from error
