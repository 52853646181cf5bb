"""Images for several platforms in a rig's registry, and a count of what is asked of it."""

import re
from pathlib import Path

from engines import REGISTRY

# Each argument is platform=word, and the word decides that platform's image.
PUSH = """import gzip, hashlib, io, json, sys, tarfile
from urllib.request import Request, urlopen
registry, tag, *images = sys.argv[1:]
def describe(kind, data):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}
def put(url, data, kind="application/octet-stream"):
    urlopen(Request(url, data, {"Content-Type": kind}, method="PUT"))
def blob(kind, data):
    place = urlopen(Request(f"http://{registry}/v2/base/blobs/uploads/", method="POST"))
    put(f"{place.headers['Location']}&digest={describe(kind, data)['digest']}", data)
    return describe(kind, data)
def manifest(kind, name=None, **fields):
    media = describe(kind, b"")["mediaType"]
    data = json.dumps({"schemaVersion": 2, "mediaType": media, **fields}).encode()
    name = name or describe(kind, data)["digest"]
    put(f"http://{registry}/v2/base/manifests/{name}", data, media)
    return describe(kind, data)
tarfile.open(fileobj=(tar := io.BytesIO()), mode="w").close()
layer = blob("layer.v1.tar+gzip", gzip.compress(tar.getvalue(), mtime=0))
files = {"type": "layers", "diff_ids": [describe("", tar.getvalue())["digest"]]}
listed = []
for name, word in (image.split("=") for image in images):
    platform = dict(zip(["os", "architecture", "variant"], name.split("/")))
    config = json.dumps(platform | {"config": {"Labels": {"word": word}}, "rootfs": files})
    config = blob("config.v1+json", config.encode())
    one = manifest("manifest.v1+json", config=config, layers=[layer])
    listed.append(one | {"platform": platform})
manifest("index.v1+json", tag, manifests=listed)
"""
TAG = f"{REGISTRY}/base:1"


def push_index(rig, words):
    """Point TAG at an index, with an empty image for each platform in `words`."""
    images = [f"{platform}={word}" for platform, word in words.items()]
    rig.run(rig.python, "-c", PUSH, REGISTRY, "1", *images)


class Downloads:
    """A counter of the manifests that are downloaded, which is what Docker Hub limits."""

    def __init__(self, rig):
        self._log, self._seen = Path(rig.env["RIG_STORE"], "registry/log"), 0

    def __call__(self):
        """Return how many there were since the last call."""
        total = len(re.findall(r'"GET /v2/\S+/manifests/', self._log.read_text()))
        new, self._seen = total - self._seen, total
        return new
