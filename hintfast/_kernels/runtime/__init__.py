"""Memory, status codes, random numbers, callbacks and threads."""
