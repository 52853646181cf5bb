"""Small questions about paths and file names."""

import locale
import re
import sys

from .problems import refused


def is_file_name(text: str) -> bool:
    """Tell whether `text` can be one component of a path."""
    return text not in ("", ".", "..") and not re.search("[/\0\ud800-\udfff]", text)


def inside(path: str, folder: str) -> bool:
    """Tell whether the real path `path` is `folder` or lies in it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def require_utf8_locale(source: str) -> None:
    """Refuse any other locale: file names, and so digests, would depend on it."""
    for encoding in (sys.getfilesystemencoding(), locale.getpreferredencoding(False)):
        if encoding.lower() != "utf-8":
            raise refused("bad-locale", source, f"the locale's encoding is {encoding}, not UTF-8")
