"""Work that is the same for many rows is done once."""
