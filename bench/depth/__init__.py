"""Deep backlogs and large stores: their memory, disk use, pauses and restarts. Linux only."""
