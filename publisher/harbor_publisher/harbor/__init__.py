"""All code that imports or starts Harbor."""
