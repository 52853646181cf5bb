"""The cache remembers what earlier runs found, and tells whether that still holds."""
