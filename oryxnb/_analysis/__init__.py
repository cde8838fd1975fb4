"""From a frame to typed findings."""
