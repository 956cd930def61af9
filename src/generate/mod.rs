//! Seeded random models that look like networks.
