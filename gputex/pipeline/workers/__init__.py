"""The processes that open images, and the memory that they share."""
