"""The rig's ends of the wires. No call here waits for the service."""
