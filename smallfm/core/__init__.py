"""Errors, validation, atomic files, seeding, caching and the one parallel map."""
