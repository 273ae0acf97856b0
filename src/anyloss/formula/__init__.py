"""Text or a function -> a SymPy expression -> derivatives, breakpoints and array code."""
