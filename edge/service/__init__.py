"""The in-car service: the only code that reads a clock, sleeps or touches a device."""
