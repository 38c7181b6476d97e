"""From trained models to answers."""
