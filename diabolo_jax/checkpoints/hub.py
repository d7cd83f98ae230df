"""Fetches an export from the Hugging Face Hub into its cache."""

import re
from pathlib import Path

from data_pipelines.errors import UserError

SCHEME = "hf://"
ADDRESS = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w./-]+))?/?", re.ASCII)


def fetch(address: str, names: tuple[str, ...]) -> Path:
    """The folder that holds these files, all of one commit. Nothing else is downloaded."""
    if not (parts := ADDRESS.fullmatch(address)):
        raise UserError(
            f"{address} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )

    from huggingface_hub import hf_hub_download

    revision = parts["revision"]
    for name in names:
        try:
            folder = Path(hf_hub_download(parts["repository"], name, revision=revision)).parent
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            raise UserError(f"Cannot fetch {name} of {address}: {_cause(error)}") from error
        revision = folder.name  # The commit, in case the branch moves on meanwhile.
    return folder


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    causes = {
        errors.RepositoryNotFoundError: (
            "the Hub has no such model, or it is not open to you. "
            "Check the name, or log in with `hf auth login`."
        ),
        errors.RevisionNotFoundError: "it has no such branch, tag or commit. Check the revision.",
        errors.LocalEntryNotFoundError: (
            "it is not in the cache, and the Hub cannot be reached. "
            "Connect to the network, or give the folder of a downloaded copy."
        ),
        errors.EntryNotFoundError: "there is no such file. Upload what `diabolo export` writes.",
    }
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), str(error))
