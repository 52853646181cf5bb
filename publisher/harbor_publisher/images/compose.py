"""The one question that is asked of a compose file."""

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
