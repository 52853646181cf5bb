"""One module for each kind of target. `graph` joins them."""
