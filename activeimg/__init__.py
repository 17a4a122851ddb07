"""Learn what a microscope should measure next."""
