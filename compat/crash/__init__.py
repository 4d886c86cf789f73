"""What was acknowledged outlives SIGKILL."""
