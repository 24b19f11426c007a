"""What the comparison leaves out: scale, features, memory and start-up, each with a target."""
