"""Running Python verifiers on this machine, with no container."""
