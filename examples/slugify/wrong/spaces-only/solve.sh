#!/bin/sh
# It passes the first test alone, so its trial shows that the second one counts.
cat >/app/slug.py <<'END'
def slugify(title):
    return title.lower().replace(" ", "-")
END
