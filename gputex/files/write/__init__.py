"""Writing files: never half-written, and never over what a user wants kept."""
