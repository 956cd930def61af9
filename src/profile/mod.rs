//! Where the cycles and the memory go, by the user's own operators.
