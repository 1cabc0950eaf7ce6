"""Turns the specification into C. spec/README.md describes the language."""
