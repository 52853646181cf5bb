"""What a compose file has to do with images."""

import os
import re

from ..base.reading import MAX_SCRIPT, lookup
from ..model.entries import Entry


def leaves_main_to_harbor(compose: Entry) -> bool:
    """Whether it builds nothing and names no image for `main`. False if that is not known."""
    import yaml

    try:
        document = yaml.safe_load(compose.read(MAX_SCRIPT))
    except (yaml.YAMLError, ValueError, RecursionError):
        return False
    services = lookup(document, "services")
    if not isinstance(services, dict) or "include" in document or lookup(services, "main", "image"):
        return False
    tables = [service for service in services.values() if isinstance(service, dict)]
    return not any("build" in table or "extends" in table for table in tables)


def mentions(text: bytes, image: str) -> bool:
    """Whether it has the name as a word anywhere, since variables and anchors can carry it far."""
    name = re.escape(image.removesuffix(":latest").encode())
    word = rb"(?<![\w./])(?<!\w-)(docker\.io/)?(library/)?" + name + rb"(?![\w./-])"
    return bool(re.search(word, text))


def dockerfile_names(text: bytes) -> set[str]:
    """The last part of each path that it gives as a `dockerfile`."""
    paths = re.findall(rb"""\bdockerfile["']?:\s*+["']?([^\s"',}]++)""", text)
    return {os.path.basename(os.fsdecode(path)) for path in paths}
