"""The rig's ends of the wires. In real time, no call here waits for the service."""
