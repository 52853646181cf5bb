"""FILES is a build context. Each .dockerignore below is mapped to the files that it hides."""

FILES = ["a.py", "b.txt", "#c", "src/a.py", "src/lib/b.py", "src/lib/b.txt"]
IGNORED = {
    "*\n!Dockerfile": " ".join(FILES),
    "**\n!src/*": "a.py b.txt #c",
    "*.py": "a.py",
    "*/*.py": "src/a.py",
    "**/*.py\n!src/lib": "a.py src/a.py",
    "src/**/b.*": "src/lib/b.py src/lib/b.txt",
    "src/**\n!src/lib/b.py": "src/a.py src/lib/b.txt",
    "!src/a.py\nsrc": "src/a.py src/lib/b.py src/lib/b.txt",
    "lib\nsr\n#c": "",
    "\\#c\r\n/x/../a.py/\r\n./src//lib/": "#c a.py src/lib/b.py src/lib/b.txt",
    "[a-b].??\nsrc/lib/[^a].txt": "a.py src/lib/b.txt",
    "[!a].*": "a.py",
}
ONLY_DOCKER = {
    "**.txt": "b.txt src/lib/b.txt",
    "  src \n! src/lib/b.py": "src/a.py src/lib/b.txt",
}
"""Podman 4 keeps the spaces around a pattern, and takes a leading ** for whole folders."""
