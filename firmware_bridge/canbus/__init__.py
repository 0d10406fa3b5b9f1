"""CAN: vehicle files, decode plans, live links and logs."""
