//! Vela's faults, one to a file, each with its detector and its cure.
