"""Several real nodes on one seeded clock, with a simulated database and link between them."""
