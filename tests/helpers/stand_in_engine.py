"""An engine that builds nothing, to test what is asked of it. test_images.py has real ones."""

from support import write

# It notes each call, fails a Dockerfile that says so, and knows the images that it has pushed.
PROGRAM = r"""#!/bin/sh
echo "$*" >>"$REPO/../engine.log"
for word; do
    case $last in
    --file) file=$word ;;
    --metadata-file | --digestfile) told=$word ;;
    --tag) tag=$word ;;
    --label) echo "label=${word#*=}" >"$REPO/../tag-$tag" ;;
    esac
    last=$word
done
if [ -n "$told" ] && [ -e "$REPO/mute" ]; then echo {} >"$told"; exit; fi
case "$1 $2" in
"version --format" | "info --format") echo platform=linux/amd64 ;;
"image inspect") cat "$REPO/../tag-$last" ;;
"push --digestfile") echo "sha256:$(echo "$last" | sha256sum | cut -c 1-64)" >"$told" ;;
"buildx build")
    if grep -q broken "$file"; then printf 'Dockerfile:2\nERROR: it broke\n'; exit 1; fi
    while grep -q slow "$file" && [ -e "$REPO/hold" ]; do sleep 0.05; done
    digest=sha256:$(head -c 20 /dev/urandom | sha256sum | cut -c 1-64)
    echo "$digest" >>"$REPO/../registry"
    [ -z "$told" ] || echo "{\"containerimage.digest\": \"$digest\"}" >"$told" ;;
"buildx imagetools")
    grep -q "${last#*@}" "$REPO/../registry" || { echo "$last: not found"; exit 1; } ;;
esac
"""


def install(repo):
    folder = repo.path.parent / "bin"
    for name in ("docker", "podman"):
        (write(folder, {name: PROGRAM}) / name).chmod(0o755)
    repo.env["PATH"] = f"{folder}:{repo.env['PATH']}"


def calls(repo):
    """Those since it was last asked."""
    log = repo.path.parent / "engine.log"
    found = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return found
