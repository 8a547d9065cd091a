"""The hushsum protocol, written from docs/protocol.md alone.

It is for reading and for testing: it is slow, and its time depends on secrets.
"""
