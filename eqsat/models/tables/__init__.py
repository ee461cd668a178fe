"""Lookup tables whose content is known, which rules see as constants."""
