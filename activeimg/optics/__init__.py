"""LED geometry, image formation, camera noise and classical patterns."""
