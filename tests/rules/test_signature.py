"""The clock's grain, which no sequence of whole runs can hit."""

import time

from doit_harbor.cache.signature import holds, sign
from harbor_publisher.source.covered import covered
from support import task, write


def test_a_file_that_changed_just_before_the_look_is_not_proven_by_its_stats(src):
    before = time.time_ns()
    listing = covered(str(write(src, task())))
    racy, settled = sign(listing, before), sign(listing, time.time_ns() + 3 * 10**9)
    assert not racy.files
    assert not holds(str(src), racy)
    assert holds(str(src), settled)
