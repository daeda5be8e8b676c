"""Cases across releases: signatures, fingerprints and groups."""
