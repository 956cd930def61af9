//! What Vela and the Ethos-U55 cannot do, or do wrongly.

rules! {}
