"""What belongs to a device: measuring it."""
