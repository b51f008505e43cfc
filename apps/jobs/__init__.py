"""Job states, the fair queue, leases and events."""
