"""These modules are all that import or start Harbor."""
