"""Newton's method for smooth losses, and the ways of easing into hard ones."""
