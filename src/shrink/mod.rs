//! Exact changes that lower a graph's peak memory.
