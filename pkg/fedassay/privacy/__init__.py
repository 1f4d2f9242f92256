"""How much noise each client adds, and the (ε, δ) that it buys."""
