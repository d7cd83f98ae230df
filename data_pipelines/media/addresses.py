"""The addresses of live sources, and how they are shown without their secrets."""

import re
from collections.abc import Iterable

from data_pipelines.errors import UserError

CAMERA = re.compile(r"camera:([0-9]{1,3})")
SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_address(source: object) -> bool:
    return isinstance(source, str) and bool(CAMERA.fullmatch(source) or SCHEME.match(source))


def check_address(address: str) -> None:
    if not (scheme := SCHEME.match(address)):
        return
    if scheme[1] not in SCHEMES:
        raise UserError(
            f"Cannot read {without_secrets(address)}. Give a local path, camera:0, or a stream's "
            f"address that begins with one of {', '.join(SCHEMES)}."
        )
    # FFmpeg would take what is before that sign for the host.
    if re.search(r"[/?#].*@|\s", address[scheme.end() :]):
        raise UserError(
            "The stream's address is ambiguous. In its password write / ? # as %2F %3F %23, "
            "after its host write @ as %40, and write a space as %20."
        )


def without_secrets(address: str) -> str:
    """Without its user, password and query. Some cameras have the password in the path."""
    address = re.sub(r"(?s)://.*@", "://", address)
    return re.sub(r"(?is)([?#]|[;&_]?(pass\w*|pwd|token|key|secret|auth\w*)=).*", "", address)


def hide_secrets(message: str, arguments: Iterable[str]) -> str:
    """A message may repeat an address that stood in the wrong place, even as a path."""
    for argument in arguments:
        if found := re.search(r"(?is)(?:rts?m?ps?|https?)(://.*)", argument):
            whole, shown = (x[3:] for x in (found[1], without_secrets(found[1])))
            message = message.replace(whole, shown)
    return message
