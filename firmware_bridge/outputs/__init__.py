"""What the service tells the driver, and the bus."""
