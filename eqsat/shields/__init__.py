"""Keeping the runtime from the rewrites that it would get wrong in a finished graph."""
