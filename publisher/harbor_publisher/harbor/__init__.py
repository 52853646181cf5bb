"""All that talks to Harbor."""
