"""Any array to a typed view with its validity, and labels to codes."""
