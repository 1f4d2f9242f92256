"""What dishonest clients do to their labels and updates."""
