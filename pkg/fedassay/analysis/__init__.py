"""Result tables and their statistics."""
