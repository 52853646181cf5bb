from slug import slugify


def test_spaces():
    assert slugify("Hello Harbor") == "hello-harbor"


def test_punctuation():
    assert slugify("  What's new in 0.3?") == "what-s-new-in-0-3"
