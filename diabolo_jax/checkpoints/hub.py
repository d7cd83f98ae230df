"""Fetches files from the Hugging Face Hub into its cache."""

import re
from pathlib import Path

from data_pipelines.errors import UserError

SCHEME = "hf://"
ADDRESS = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w./-]+))?/?", re.ASCII)
CAUSES = {
    "RepositoryNotFoundError": "the Hub has no such model, or it is not open to you. "
    "Check the name, or log in with `hf auth login`.",
    "RevisionNotFoundError": "it has no such branch, tag or commit. Check the revision.",
    "LocalEntryNotFoundError": "it is not in the cache, and the Hub cannot be reached. "
    "Connect to the network, or give the path of a downloaded copy.",
    "EntryNotFoundError": "there is no such file. Upload what `diabolo export` writes.",
}


def fetch(address: str, *names: str) -> Path:
    """The folder that holds these files, all of one commit. Nothing else is downloaded."""
    if not (parts := ADDRESS.fullmatch(address)):
        raise UserError(
            f"{address} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )

    from huggingface_hub import errors, hf_hub_download

    revision = parts["revision"]
    for name in names:
        try:
            folder = Path(hf_hub_download(parts["repository"], name, revision=revision)).parent
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            known = (CAUSES[k] for k in CAUSES if isinstance(error, getattr(errors, k)))
            raise UserError(f"Cannot fetch {name} of {address}: {next(known, error)}") from error
        revision = folder.name  # The commit, in case the branch moves on meanwhile.
    return folder
