"""Writing loops out as scans, so that rules see through them, and back again.

rewrites/language/scans.py says what a scan is.
"""
