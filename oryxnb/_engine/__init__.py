"""Plans, calls and scores a sweep, and turns its records into a frame."""
