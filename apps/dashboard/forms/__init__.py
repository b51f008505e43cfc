"""Forms turn what a browser sends into the input of a service, which holds the rules."""
