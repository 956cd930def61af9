//! Shrinks a model on which Vela fails to a few operators.
